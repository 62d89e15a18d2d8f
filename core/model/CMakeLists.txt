somd_add_library(som_model
  PUBLIC som_search
  PRIVATE som_highway absl::flat_hash_map hwy::hwy_contrib)
