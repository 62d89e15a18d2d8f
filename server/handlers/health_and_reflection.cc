#include "server/handlers/health_and_reflection.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <chrono>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "server/handlers/method_table.h"

namespace som::server {
namespace {

using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using HealthResponse = health::HealthCheckResponse;

HealthResponse::ServingStatus GetServingStatus(const Backend& backend, const std::string& service) {
  if (!service.empty() && !std::ranges::contains(GetMethodTable(), service, &Method::service)) {
    return HealthResponse::SERVICE_UNKNOWN;
  }
  return backend.is_draining ? HealthResponse::NOT_SERVING : HealthResponse::SERVING;
}

// Adds `file` and its transitive imports to `response`, skipping those in `visited`.
void AddFileDescriptors(const FileDescriptor& file, std::set<const FileDescriptor*>& visited,
                        reflection::FileDescriptorResponse& response) {
  if (!visited.insert(&file).second) return;
  google::protobuf::FileDescriptorProto file_proto;
  file.CopyTo(&file_proto);
  file.CopyJsonNameTo(&file_proto);
  response.add_file_descriptor_proto(file_proto.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) {
    AddFileDescriptors(*file.dependency(i), visited, response);
  }
}

void ListServices(reflection::ListServiceResponse& response) {
  std::set<std::string> names;
  for (const Method& method : GetMethodTable()) names.emplace(method.service);
  for (const std::string& name : names) {
    if (DescriptorPool::generated_pool()->FindServiceByName(name) != nullptr) {
      response.add_service()->set_name(name);
    }
  }
}

reflection::ServerReflectionResponse BuildReflectionResponse(
    const reflection::ServerReflectionRequest& request) {
  const DescriptorPool& pool = *DescriptorPool::generated_pool();
  const FileDescriptor* file =
      request.has_file_by_filename()
          ? pool.FindFileByName(request.file_by_filename())
          : pool.FindFileContainingSymbol(request.file_containing_symbol());
  reflection::ServerReflectionResponse response;
  response.set_valid_host(request.host());
  *response.mutable_original_request() = request;
  if (file != nullptr) {
    std::set<const FileDescriptor*> visited;
    AddFileDescriptors(*file, visited, *response.mutable_file_descriptor_response());
  } else if (request.has_list_services()) {
    ListServices(*response.mutable_list_services_response());
  } else if (pool.FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr) {
    // No message type in this server has extensions.
    response.mutable_all_extension_numbers_response()->set_base_type_name(
        request.all_extension_numbers_of_type());
  } else {
    response.mutable_error_response()->set_error_code(
        static_cast<int>(absl::StatusCode::kNotFound));
    response.mutable_error_response()->set_error_message("file or symbol not found");
  }
  return response;
}

}  // namespace

absl::Status CheckHealth(const HandlerContext& context, const health::HealthCheckRequest& request,
                         HealthResponse& response) {
  response.set_status(GetServingStatus(context.backend, request.service()));
  return response.status() == HealthResponse::SERVICE_UNKNOWN
             ? absl::NotFoundError("unknown service")
             : absl::OkStatus();
}

absl::Status WatchHealth(const HandlerContext& context, const health::HealthCheckRequest& request,
                         ResponseStream<HealthResponse>& responses) {
  HealthResponse last_response;
  // Clients restart a watch as soon as it ends, so keep it open for as long as calls are accepted.
  for (bool is_closing = false; !is_closing && !context.stop_token.stop_requested();) {
    is_closing = context.backend.is_closing;
    if (const auto status = GetServingStatus(context.backend, request.service());
        status != last_response.status()) {
      last_response.set_status(status);
      SOM_RETURN_IF_ERROR(responses.Write(last_response));
    }
    if (!is_closing) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  return absl::UnavailableError("the server is shutting down");
}

absl::Status ServerReflectionInfo(const HandlerContext& /*context*/,
                                  RequestStream<reflection::ServerReflectionRequest>& requests,
                                  ResponseStream<reflection::ServerReflectionResponse>& responses) {
  return requests.ForEach(
      [&](const auto& request) { return responses.Write(BuildReflectionResponse(request)); });
}

}  // namespace som::server
