#include "server/rpc/admission_controller.h"

#include "core/base/limits.h"
#include "core/util/status.h"

namespace som::server {

absl::Status AdmissionController::Authorize(const Method& method,
                                            std::string_view authorization) const {
  if (token_file_ == nullptr || method.required_role == Role::kAnonymous) return absl::OkStatus();
  return token_file_->tokens()->Authorize(authorization, method.required_role);
}

absl::StatusOr<AdmissionController::Permit> AdmissionController::Admit(
    const Method& method, std::string_view authorization) {
  SOM_RETURN_IF_ERROR(Authorize(method, authorization));
  if (read_only_ && method.required_role == Role::kWrite) {
    return FailedPreconditionErrorf("cannot modify models: the server runs with --read-only");
  }
  ActiveCallCounts& counts = GetCallCounts(method);
  Permit permit(method.is_streaming ? &counts.streaming : &counts.unary);
  const std::size_t active_count = ++*permit;
  const absl::Status limit_status =
      method.is_streaming
          ? CheckLimit(active_count, "open streams", limits_.max_streams, "--max-streams")
          : CheckLimit(active_count, "concurrent calls", limits_.max_calls, "--max-calls");
  if (limit_status.ok()) return permit;
  // A load-balancing client marks the server unhealthy if its health watch fails with any code
  // other than UNIMPLEMENTED.
  const bool is_health_watch = method.is_streaming && method.required_role == Role::kAnonymous;
  return is_health_watch ? absl::UnimplementedError(limit_status.message()) : limit_status;
}

bool AdmissionController::is_idle() const {
  return unauthenticated_calls_.total() + inference_calls_.total() + other_calls_.total() == 0;
}

AdmissionController::ActiveCallCounts& AdmissionController::GetCallCounts(const Method& method) {
  if (method.required_role == Role::kAnonymous) return unauthenticated_calls_;
  return method.priority == ReservationPriority::kServing ? inference_calls_ : other_calls_;
}

}  // namespace som::server
