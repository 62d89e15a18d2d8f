#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace som::server {

// Tracks errors across polls. An error is confirmed only when two consecutive polls record it,
// because files are often briefly missing or incomplete while being copied.
class SyncErrorTracker {
 public:
  // `on_error` is called once per error, when it is confirmed.
  explicit SyncErrorTracker(std::function<void(std::string_view)> on_error)
      : on_error_(std::move(on_error)) {}

  // Records an error in the current poll. `key` identifies the error even if `message` changes.
  void RecordError(const std::string& key, std::string message);
  // Like RecordError, but confirms the error immediately.
  void RecordConfirmedError(const std::string& key, std::string message);
  // Clears the errors not recorded in the current poll. Returns the keys of those that were
  // confirmed.
  std::vector<std::string> FinishPoll();

  // Returns the messages of confirmed errors. This is the only thread-safe method.
  std::vector<std::string> GetMessages() const { return *messages_.load(); }

 private:
  struct ErrorState {
    std::string message;
    bool seen_in_current_poll = false;
    bool is_confirmed = false;
  };

  void PublishMessages();

  std::function<void(std::string_view)> on_error_;
  std::map<std::string, ErrorState> errors_;
  std::atomic<std::shared_ptr<const std::vector<std::string>>> messages_ =
      std::make_shared<const std::vector<std::string>>();
};

}  // namespace som::server
