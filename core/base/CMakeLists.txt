somd_add_library(som_base PUBLIC som_util TBB::tbb PRIVATE som_highway)
