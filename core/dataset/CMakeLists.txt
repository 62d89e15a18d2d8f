somd_add_library(som_dataset PUBLIC som_model absl::flat_hash_map)
