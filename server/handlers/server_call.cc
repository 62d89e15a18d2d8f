#include "server/handlers/server_call.h"

#include <chrono>
#include <format>
#include <string>

#include "core/base/limits.h"
#include "core/util/status.h"
#include "server/handlers/handler_context.h"
#include "server/util/background_executor.h"
#include "server/util/logging.h"

namespace som::server {

absl::Status ServerCall::RunIfAdmitted(std::string_view authorization,
                                       absl::FunctionRef<absl::Status()> handler) {
  const auto start_time = std::chrono::steady_clock::now();
  absl::Status status = CatchExceptions([&] {
    SOM_ASSIGN_OR_RETURN(permit_, resources_.admission_controller.Admit(method_, authorization));
    return handler();
  });
  resources_.backend.metrics->RecordCall(method_, status.code(),
                                         std::chrono::steady_clock::now() - start_time);
  if (absl::IsInternal(status)) {
    Log(LogLevel::kError, std::format("{}: {}", method_.name, GetMessage(status)));
  }
  return status;
}

absl::Status ServerCall::CheckMessageSize(std::size_t bytes) const {
  const std::size_t max_bytes = method_.required_role == Role::kAnonymous
                                    ? kMaxUnreservedBytes
                                    : resources_.backend.limits.max_message_bytes;
  return CheckLimit(bytes, "bytes in one message", max_bytes, "--max-message-size");
}

}  // namespace som::server
