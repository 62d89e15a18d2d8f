# A directory may include only those added before it. scripts/check_includes.py reads this order.

find_package(CLI11 CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
add_compile_definitions(SOMD_VERSION="${PROJECT_VERSION}")

add_subdirectory(util)
add_subdirectory(storage)
add_subdirectory(registry)
add_subdirectory(jobs)
add_subdirectory(rpc)
add_subdirectory(metrics)
add_subdirectory(handlers)
add_subdirectory(net)
add_subdirectory(dashboard)
add_subdirectory(grpc)
add_subdirectory(http)

add_executable(somd daemon.cc main.cc)
target_include_directories(somd PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(somd PRIVATE somd_grpc somd_http CLI11::CLI11)
# Symbols are bound at startup, not during the first calls.
target_link_options(somd PRIVATE LINKER:-z,now)
