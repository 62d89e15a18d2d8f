somd_add_library(somd_grpc PUBLIC somd_handlers somd_net PRIVATE absl::synchronization gRPC::grpc++)
