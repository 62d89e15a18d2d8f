somd_add_library(som_search PUBLIC som_features PRIVATE som_highway)
somd_mark_simd_sources(
  brute_force_search.cc lower_bound_filter.cc quantized_codebook.cc quantized_search.cc)
