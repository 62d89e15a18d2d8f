file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(som ${sources})
target_compile_definitions(som PRIVATE SOM_VERSION="${PROJECT_VERSION}")
target_include_directories(som PRIVATE ${PROJECT_SOURCE_DIR})
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0) # As for flags.cc.

# Loading gRPC, protobuf and Abseil as about sixty shared libraries would take half of a short
# command's run time, so their static archives are linked first. OpenSSL stays shared.
find_package(PkgConfig REQUIRED)
# pkg_check_modules would run a dozen pkg-config queries, and each is slow for gRPC.
execute_process(COMMAND ${PKG_CONFIG_EXECUTABLE} --static --libs-only-l grpc++ protobuf
  OUTPUT_VARIABLE archives COMMAND_ERROR_IS_FATAL ANY)
separate_arguments(archives UNIX_COMMAND ${archives})
list(TRANSFORM archives REPLACE ^-l "")
list(REMOVE_ITEM archives ssl crypto z dl rt atomic)
list(REMOVE_DUPLICATES archives)
list(JOIN archives ",-l" archives)
target_link_options(som PRIVATE LINKER:--as-needed LINKER:--gc-sections)
target_link_libraries(som PRIVATE
  som_cli_common som::client som_table som_service som_messages som_util
  -Wl,-Bstatic,--start-group,-l${archives},--end-group,-Bdynamic)
