file(GLOB sources CONFIGURE_DEPENDS table/*.cc)
somd_add_test(table_test SOURCES ${sources} LIBRARIES som_table)

# It needs a server, so an end-to-end test runs it instead of CTest.
file(GLOB sources CONFIGURE_DEPENDS lib/*.cc)
somd_add_test_executable(client_test SOURCES ${sources} LIBRARIES som::client GTest::gtest_main)
