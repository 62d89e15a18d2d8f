find_package(spdlog CONFIG REQUIRED)

somd_add_library(somd_util PUBLIC som_base PRIVATE spdlog::spdlog)
