#pragma once

// Runs the real handlers without a transport.

#include <google/protobuf/message.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/handlers/backend.h"
#include "server/handlers/server_call.h"
#include "server/rpc/admission_controller.h"

namespace som::server {

using RequestScript = std::vector<std::string>;  // The requests of one call, in text format.
// Returns the bytes to send for a request.
using Serializer = std::function<std::string(google::protobuf::Message&)>;

std::string SerializeUnmodified(google::protobuf::Message& message);

// Returns a `rows` field in text format, with the features a, b and c, weights and labels.
std::string MakeRowsText(int row_count);
// Returns a `rows` field in which c has three categories, and b is 9999 in every tenth row.
std::string MakeMixedRowsText(int row_count);

// The state that the daemon provides to its transports, with no tokens and one search thread.
struct InMemoryServer {
  InMemoryServer(Registry& registry, JobScheduler& jobs, MemoryBudget& memory,
                 const RequestLimits& limits = {})
      : backend{.registry = registry,
                .jobs = jobs,
                .memory = memory,
                .limits = limits,
                .search_arena{1}} {}

  Backend backend;
  AdmissionController admission_controller{backend.limits, /*token_file=*/nullptr,
                                           /*read_only=*/false};
  ServerResources resources{.backend = backend, .admission_controller = admission_controller};
};

// A call that reads its requests from `script` and stores its responses. All messages are
// serialized and parsed, as they are by a transport.
class InMemoryCall final : public ServerCall {
 public:
  // `method_name` must be in the method table.
  InMemoryCall(ServerResources& resources, std::string_view method_name, RequestScript script,
               Serializer serialize = SerializeUnmodified);

  using ServerCall::method;
  using ServerCall::RequestStop;

  // Runs admission control and then the handler.
  absl::Status Run();

  absl::StatusOr<bool> Read(google::protobuf::Message& message) override;
  absl::Status Write(const google::protobuf::Message& message) override;
  absl::Status WriteLast(const google::protobuf::Message& message) override {
    return Write(message);
  }

  // Returns no responses if the method has another response type.
  template <typename Response>
  std::vector<Response> GetResponses() const {
    std::vector<Response> responses;
    for (const auto& message : responses_) {
      if (const auto* response = dynamic_cast<const Response*>(message.get())) {
        responses.push_back(*response);
      }
    }
    return responses;
  }

  // The requests as the handler received them, one per line.
  const std::string& request_log() const { return request_log_; }

 private:
  RequestScript script_;
  Serializer serialize_;
  std::size_t next_index_ = 0;
  std::string request_log_;
  std::vector<std::unique_ptr<google::protobuf::Message>> responses_;
};

}  // namespace som::server
