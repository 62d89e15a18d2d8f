somd_add_library(som_client
  PUBLIC som_messages absl::status absl::statusor
  PRIVATE som_service som_util gRPC::grpc++)
add_library(som::client ALIAS som_client)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ../include/*.h)
target_sources(som_client PUBLIC FILE_SET HEADERS BASE_DIRS ../include FILES ${headers})
target_compile_features(som_client PUBLIC cxx_std_23)

# Users may link it into a shared library. Without interposition, inlining is as in an executable.
foreach(target som_client som_messages som_service som_util)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()
