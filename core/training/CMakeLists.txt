somd_add_library(som_training PUBLIC som_dataset som_inference som_io PRIVATE Eigen3::Eigen)
