find_package(simdjson CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
somd_add_test(core_test
  SOURCES ${sources}
  LIBRARIES som_highway som_monitoring som_training som_visualization simdjson::simdjson)

# The reference implementation and the data generators process millions of values.
set_source_files_properties(reference_som.cc test_table.cc PROPERTIES COMPILE_OPTIONS -O2)
