# Its CMake package would also require the HTTP server and client, which somd does not use.
find_library(PROMETHEUS_CORE_LIBRARY prometheus-cpp-core REQUIRED)

somd_add_library(somd_metrics PUBLIC somd_jobs somd_rpc PRIVATE ${PROMETHEUS_CORE_LIBRARY})
