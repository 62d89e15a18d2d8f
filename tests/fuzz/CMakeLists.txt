file(GLOB sources CONFIGURE_DEPENDS *.cc)
somd_add_test(fuzz_test SOURCES ${sources} LIBRARIES server_test_util som_table somd_http)
