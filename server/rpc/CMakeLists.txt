somd_add_library(somd_rpc PUBLIC somd_util protobuf::libprotobuf PRIVATE OpenSSL::Crypto)
