somd_add_library(som_features
  PUBLIC som_simd
  PRIVATE som_highway absl::flat_hash_map Eigen3::Eigen)
somd_mark_simd_sources(scaler.cc)
