somd_add_library(som_clustering PUBLIC som_model PRIVATE Eigen3::Eigen)
