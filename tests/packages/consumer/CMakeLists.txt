# A downstream project. Fetches the client from SOMD_URL if set, otherwise uses the installed package.
cmake_minimum_required(VERSION 4.4)
project(consumer LANGUAGES CXX)

if(SOMD_URL)
  include(FetchContent)
  FetchContent_Declare(somd GIT_REPOSITORY ${SOMD_URL} GIT_TAG ${SOMD_TAG})
  FetchContent_MakeAvailable(somd)
else()
  find_package(somd 0.1 REQUIRED)
endif()

# The code is in a shared library, which also checks that the client is position-independent.
add_library(service SHARED ../../../examples/checkout.cc)
target_link_libraries(service PRIVATE som::client)

file(TOUCH ${PROJECT_BINARY_DIR}/empty.cc)
add_executable(checkout ${PROJECT_BINARY_DIR}/empty.cc)
target_link_libraries(checkout PRIVATE service)
