find_package(PkgConfig REQUIRED)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

somd_add_library(som_io PUBLIC som_messages som_model som_stored_messages PRIVATE PkgConfig::xxhash)
