#include "core/util/status.h"

#include <system_error>

namespace som {
namespace {

absl::StatusCode ToStatusCode(int error_number) {
  switch (error_number) {
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
      return absl::StatusCode::kResourceExhausted;
    case ENOENT:
      return absl::StatusCode::kNotFound;
    case EWOULDBLOCK:
      return absl::StatusCode::kAlreadyExists;
    default:
      return absl::StatusCode::kInternal;
  }
}

}  // namespace

absl::Status MakeErrnoError(std::string_view action, std::string_view name, int error_number) {
  return {ToStatusCode(error_number), std::format("cannot {} {}: {}", action, name,
                                                  std::generic_category().message(error_number))};
}

absl::Status AnnotateStatus(std::string_view location, const absl::Status& status) {
  if (status.ok()) return status;
  return {status.code(), std::format("{}: {}", location, GetMessage(status))};
}

}  // namespace som
