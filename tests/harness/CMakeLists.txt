somd_add_test_executable(load_client SOURCES load_client.cc LIBRARIES som::client)
