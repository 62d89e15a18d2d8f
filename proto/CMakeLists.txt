set(generated_directory ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated_directory})

# Adds the library `target` of the C++ that protoc generates for each ROOT/DIRECTORY/NAME.proto.
# MESSAGES lists the names. SERVICES lists those that also get gRPC stubs.
function(somd_add_proto_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ROOT;DIRECTORY" "MESSAGES;SERVICES")
  if(NOT arg_ROOT)
    set(arg_ROOT ${CMAKE_CURRENT_SOURCE_DIR})
  endif()
  add_library(${target} STATIC)
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF) # Generated files share static names.
  target_include_directories(${target} SYSTEM PUBLIC $<BUILD_INTERFACE:${generated_directory}>)
  target_compile_options(${target} PRIVATE -w PUBLIC ${SOMD_ABSEIL_FLAGS})
  if(SOMD_SANITIZE) # Optimizing generated code takes longer than the tests would save.
    target_compile_options(${target} PRIVATE -O0)
  endif()
  target_link_libraries(${target} PUBLIC protobuf::libprotobuf)

  foreach(name IN LISTS arg_MESSAGES)
    set(stem ${generated_directory}/${arg_DIRECTORY}/${name})
    set(outputs ${stem}.pb.cc ${stem}.pb.h)
    set(generators --cpp_out=${generated_directory})
    if(name IN_LIST arg_SERVICES)
      list(APPEND outputs ${stem}.grpc.pb.cc ${stem}.grpc.pb.h)
      list(APPEND generators --grpc_out=${generated_directory}
        --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
      target_link_libraries(${target} PUBLIC gRPC::grpc++)
    endif()
    add_custom_command(
      OUTPUT ${outputs}
      COMMAND protobuf::protoc -I ${arg_ROOT} ${generators} ${arg_DIRECTORY}/${name}.proto
      DEPENDS ${arg_ROOT}/${arg_DIRECTORY}/${name}.proto
      CODEGEN)
    target_sources(${target} PRIVATE ${outputs})
  endforeach()
endfunction()

somd_add_proto_library(som_messages DIRECTORY som/v1
  MESSAGES lookup model monitoring rows settings training views)
somd_add_proto_library(som_service DIRECTORY som/v1 MESSAGES service SERVICES service)
target_link_libraries(som_service PUBLIC som_messages)

if(NOT SOMD_SERVER)
  return()
endif()

somd_add_proto_library(som_stored_messages DIRECTORY som/v1 MESSAGES stored stored_scoring)
target_link_libraries(som_stored_messages PUBLIC som_messages)
somd_add_proto_library(inference_messages DIRECTORY inference MESSAGES inference)

find_path(GRPC_PROTO_DIR grpc/health/v1/health.proto PATHS /usr/share/grpc-proto REQUIRED)
somd_add_proto_library(grpc_standard_messages ROOT ${GRPC_PROTO_DIR} DIRECTORY grpc
  MESSAGES health/v1/health reflection/v1/reflection)
