cmake_minimum_required(VERSION 4.4)
project(somd VERSION 0.1.0 DESCRIPTION "A gRPC service for self-organizing maps" LANGUAGES CXX)

option(SOMD_SERVER "Build somd as well as the client" ${PROJECT_IS_TOP_LEVEL})
option(SOMD_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
set(SOMD_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/toolchain.cmake)

find_package(absl CONFIG REQUIRED)
find_package(Protobuf MODULE REQUIRED)
find_package(gRPC CONFIG REQUIRED)

add_subdirectory(proto)
add_subdirectory(client)
if(SOMD_SERVER)
  add_subdirectory(server)
endif()
if(SOMD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
