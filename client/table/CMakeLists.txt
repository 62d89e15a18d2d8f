find_package(FastFloat CONFIG REQUIRED)
find_package(simdjson CONFIG REQUIRED)

somd_add_library(som_table PUBLIC som_util PRIVATE FastFloat::fast_float simdjson::simdjson)
