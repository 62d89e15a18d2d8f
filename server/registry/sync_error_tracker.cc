#include "server/registry/sync_error_tracker.h"

namespace som::server {

void SyncErrorTracker::RecordError(const std::string& key, std::string message) {
  const auto [it, is_new] = errors_.try_emplace(key);
  ErrorState& error = it->second;
  const bool is_persistent = !is_new && !error.seen_in_current_poll;
  error.message = std::move(message);
  error.seen_in_current_poll = true;
  if (is_persistent && !std::exchange(error.is_confirmed, true)) on_error_(error.message);
}

void SyncErrorTracker::RecordConfirmedError(const std::string& key, std::string message) {
  errors_[key].seen_in_current_poll = false;
  RecordError(key, std::move(message));
  PublishMessages();
}

std::vector<std::string> SyncErrorTracker::FinishPoll() {
  std::vector<std::string> resolved_keys;
  for (const auto& [key, error] : errors_) {
    if (error.is_confirmed && !error.seen_in_current_poll) resolved_keys.push_back(key);
  }
  std::erase_if(errors_, [](const auto& entry) { return !entry.second.seen_in_current_poll; });
  for (auto& [key, error] : errors_) error.seen_in_current_poll = false;
  PublishMessages();
  return resolved_keys;
}

void SyncErrorTracker::PublishMessages() {
  auto messages = std::make_shared<std::vector<std::string>>();
  for (const auto& [key, error] : errors_) {
    if (error.is_confirmed) messages->push_back(error.message);
  }
  messages_.store(std::move(messages));
}

}  // namespace som::server
