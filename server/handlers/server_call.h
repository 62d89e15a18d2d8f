#pragma once

#include <cstddef>
#include <stop_token>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "server/handlers/backend.h"
#include "server/rpc/admission_controller.h"
#include "server/rpc/call.h"
#include "server/rpc/method.h"
#include "server/util/memory_budget.h"
#include "server/util/watchdog.h"

namespace som::server {

// State shared by all calls on all transports.
struct ServerResources {
  Backend& backend;
  AdmissionController& admission_controller;
  Watchdog watchdog;
};

// Base class for the calls of each transport: admission, message size limit, metrics and
// cancellation. Holds its admission permit until destroyed.
class ServerCall : public Call {
 public:
  std::stop_token stop_token() const final { return stop_source_.get_token(); }

 protected:
  ServerCall(const Method& method, ServerResources& resources)
      : method_(method),
        resources_(resources),
        request_memory_(resources.backend.memory, method.priority) {}

  const Method& method() const { return method_; }
  ServerResources& server_resources() const { return resources_; }
  MemoryReservation& request_memory() { return request_memory_; }

  // Runs `handler` if the call is admitted, and records the status and latency in the metrics.
  absl::Status RunIfAdmitted(std::string_view authorization,
                             absl::FunctionRef<absl::Status()> handler);
  absl::Status CheckMessageSize(std::size_t bytes) const;
  void RequestStop() { stop_source_.request_stop(); }

 private:
  const Method& method_;
  ServerResources& resources_;
  AdmissionController::Permit permit_;
  MemoryReservation request_memory_;
  std::stop_source stop_source_;
};

}  // namespace som::server
