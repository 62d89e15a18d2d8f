add_library(server_test_util STATIC in_memory_call.cc test_util.cc)
target_compile_options(server_test_util PRIVATE -O0)
target_link_libraries(server_test_util PUBLIC somd_handlers GTest::gtest)

file(GLOB sources CONFIGURE_DEPENDS */*.cc)
file(GLOB concurrency_sources CONFIGURE_DEPENDS */*concurrency_test.cc)
list(REMOVE_ITEM sources ${concurrency_sources})

somd_add_test(server_test SOURCES ${sources} LIBRARIES server_test_util somd_net)
# storage/simulated_disk.cc intercepts these system calls to inject faults.
target_link_options(server_test PRIVATE
  LINKER:--wrap=write,--wrap=fsync,--wrap=rename,--wrap=mkdir,--wrap=unlink)

# Separate, because it is the only executable that runs under ThreadSanitizer.
somd_add_test(concurrency_test SOURCES ${concurrency_sources} LIBRARIES server_test_util)
