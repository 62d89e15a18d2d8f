somd_add_library(som_util PUBLIC absl::status absl::statusor absl::strings)
