find_package(Boost 1.81 CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)

somd_add_library(somd_http
  PUBLIC somd_handlers somd_net
  PRIVATE somd_dashboard Boost::headers simdjson::simdjson)
