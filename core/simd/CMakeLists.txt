somd_add_library(som_simd PUBLIC som_base PRIVATE som_highway)
somd_mark_simd_sources(distance_table.cc vector_ops.cc)
