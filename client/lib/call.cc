#include "client/lib/call.h"

#include <format>
#include <string>
#include <string_view>

#include "absl/strings/numbers.h"
#include "core/util/status.h"

namespace som::client {
namespace {

// The wire format of a message whose only field has the maximum field number, which no message
// uses.
constexpr std::string_view kSentinel = "\xF8\xFF\xFF\xFF\x0F\x01";

std::string GetResponseHeader(const grpc::ClientContext& context, const char* key) {
  const auto& headers = context.GetServerInitialMetadata();
  const auto entry = headers.find(key);
  return entry == headers.end() ? "" : std::string(entry->second.begin(), entry->second.end());
}

}  // namespace

void SetSentinel(google::protobuf::MessageLite& response) {
  response.ParseFromArray(kSentinel.data(), kSentinel.size());
}

bool IsSentinel(const google::protobuf::MessageLite& response) {
  return response.ByteSizeLong() == kSentinel.size() && response.SerializeAsString() == kSentinel;
}

grpc::Status MakeMalformedResponseError() {
  return {grpc::StatusCode::INTERNAL, "cannot parse the server's response"};
}

grpc::Status RecoverStatusAfterProxyReset(const grpc::Status& status,
                                          const grpc::ClientContext& context) {
  using enum grpc::StatusCode;
  const grpc::StatusCode code = status.error_code();
  const bool was_reset = (code == CANCELLED || code == INTERNAL) &&
                         status.error_message().starts_with("Received RST_STREAM");
  if (!was_reset && (code != UNKNOWN || status.error_message() != "Stream removed")) return status;
  int server_code = OK;
  if (absl::SimpleAtoi(GetResponseHeader(context, "somd-status"), &server_code) &&
      server_code > OK && server_code <= UNAUTHENTICATED) {
    return {static_cast<grpc::StatusCode>(server_code),
            GetResponseHeader(context, "somd-message-bin")};
  }
  return {UNAVAILABLE,
          std::format("the call was interrupted in transit ({})", status.error_message())};
}

absl::Status ToAbslStatus(const grpc::Status& status, std::string_view server) {
  absl::Status result(static_cast<absl::StatusCode>(status.error_code()), status.error_message());
  if (absl::IsUnavailable(result)) {
    return AnnotateStatus(std::format("somd at {} is unavailable", server), result);
  }
  if (absl::IsDeadlineExceeded(result)) {
    return AnnotateStatus(std::format("somd at {} did not respond before the deadline", server),
                          result);
  }
  return result;
}

}  // namespace som::client
