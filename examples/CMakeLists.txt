add_executable(checkout checkout.cc)
target_link_libraries(checkout PRIVATE som::client)
