somd_add_library(somd_net PUBLIC somd_util OpenSSL::SSL)
