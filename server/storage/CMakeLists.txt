somd_add_library(somd_storage PUBLIC som_io somd_util)
