#pragma once

// Creating, annotating and propagating absl::Status errors.

#include <cerrno>
#include <format>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"

namespace som {

template <typename... Args>
absl::Status InvalidArgumentErrorf(std::format_string<Args...> format, Args&&... args) {
  return absl::InvalidArgumentError(std::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
absl::Status FailedPreconditionErrorf(std::format_string<Args...> format, Args&&... args) {
  return absl::FailedPreconditionError(std::format(format, std::forward<Args>(args)...));
}

// Returns "cannot `action` `name`: cause" for a failed system call. A full disk is
// RESOURCE_EXHAUSTED, a missing file NOT_FOUND, a held lock ALREADY_EXISTS and the rest INTERNAL,
// because a server's EACCES or EINVAL must not read as a fault of the request.
absl::Status MakeErrnoError(std::string_view action, std::string_view name,
                            int error_number = errno);

// Returns a copy, because Debian's absl::string_view is not std::string_view.
inline std::string GetMessage(const absl::Status& status) { return std::string(status.message()); }

// Prefixes the message of an error with "`location`: ". Returns an OK status unchanged.
absl::Status AnnotateStatus(std::string_view location, const absl::Status& status);

}  // namespace som

#define SOM_RETURN_IF_ERROR(expression)                             \
  do {                                                              \
    if (absl::Status som_status = (expression); !som_status.ok()) { \
      return som_status;                                            \
    }                                                               \
  } while (false)

#define SOM_CONCAT_IMPL(a, b) a##b
#define SOM_CONCAT(a, b) SOM_CONCAT_IMPL(a, b)

// Declares or assigns `target` from an absl::StatusOr, or returns its error.
#define SOM_ASSIGN_OR_RETURN(target, expression)                                                  \
  auto SOM_CONCAT(som_result_, __LINE__) = (expression);                                          \
  if (!SOM_CONCAT(som_result_, __LINE__).ok()) return SOM_CONCAT(som_result_, __LINE__).status(); \
  target = *std::move(SOM_CONCAT(som_result_, __LINE__))  // NOLINT(bugprone-macro-parentheses)
