somd_add_library(somd_handlers
  PUBLIC som_visualization somd_metrics grpc_standard_messages inference_messages
  PRIVATE som_service)

# Reflection looks up the service descriptor by name, so no symbol reference would link it in.
target_link_options(somd_handlers INTERFACE
  LINKER:--undefined=descriptor_table_som_2fv1_2fservice_2eproto)
