add_custom_target(benchmarks)

# Adds a benchmark executable from NAME.cc, which only the target `benchmarks` builds.
function(somd_add_benchmark name)
  add_executable(${name} EXCLUDE_FROM_ALL ${name}.cc)
  target_link_libraries(${name} PRIVATE ${ARGN})
  add_dependencies(benchmarks ${name})
endfunction()

somd_add_benchmark(client_bulk som::client)
somd_add_benchmark(load som_service absl::flags absl::flags_parse)
somd_add_benchmark(search_benchmark som_highway som_search som_table)
