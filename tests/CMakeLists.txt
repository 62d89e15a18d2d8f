find_package(GTest CONFIG REQUIRED)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
include_directories(${PROJECT_SOURCE_DIR})
add_compile_definitions(SOMD_TESTS_DIRECTORY="${CMAKE_CURRENT_SOURCE_DIR}")

# Adds a test executable. Test code is not optimized, which halves its build time.
function(somd_add_test_executable target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${target} ${arg_SOURCES})
  target_compile_options(${target} PRIVATE -O0)
  target_link_libraries(${target} PRIVATE ${arg_LIBRARIES})
endfunction()

# Adds a GoogleTest executable, and registers its tests with CTest.
function(somd_add_test target)
  somd_add_test_executable(${ARGV})
  target_link_libraries(${target} PRIVATE GTest::gmock GTest::gtest_main)
  gtest_discover_tests(${target} DISCOVERY_MODE PRE_TEST)
endfunction()

add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(client)
add_subdirectory(fuzz)
add_subdirectory(harness)
add_subdirectory(bench)
