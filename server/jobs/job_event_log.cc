#include "server/jobs/job_event_log.h"

#include <algorithm>
#include <utility>

namespace som::server {

JobEventLog::JobEventLog(JobEvent initial_event) { events_.push_back(std::move(initial_event)); }

std::vector<JobEvent> JobEventLog::ReadEvents(std::uint64_t start_index,
                                              std::chrono::milliseconds timeout) const {
  std::unique_lock lock(mutex_);
  const auto has_events = [&] {
    return events_.back().index >= start_index || events_.back().is_terminal();
  };
  if (!event_appended_.wait_for(lock, timeout, has_events)) return {};
  const auto begin = std::ranges::lower_bound(events_, std::min(start_index, events_.back().index),
                                              {}, &JobEvent::index);
  return {begin, begin + std::min<std::ptrdiff_t>(kMaxBatchSize, events_.end() - begin)};
}

JobEvent JobEventLog::GetLatestEvent() const {
  const std::scoped_lock lock(mutex_);
  return events_.back();
}

JobEvent JobEventLog::WaitForTerminalEvent() const {
  std::unique_lock lock(mutex_);
  job_finished_.wait(lock, [&] { return events_.back().is_terminal(); });
  return events_.back();
}

void JobEventLog::WaitForCompletion(std::chrono::milliseconds timeout) const {
  std::unique_lock lock(mutex_);
  job_finished_.wait_for(lock, timeout, [&] { return events_.back().is_terminal(); });
}

JobEvent JobEventLog::MakeNextEvent() const {
  JobEvent event = GetLatestEvent();
  ++event.index;
  event.warnings.clear();
  return event;
}

void JobEventLog::Append(JobEvent event) {
  const std::scoped_lock lock(mutex_);
  events_.push_back(std::move(event));
  event_appended_.notify_all();
  if (events_.back().is_terminal()) job_finished_.notify_all();
}

void JobEventLog::Compact() {
  const std::scoped_lock lock(mutex_);
  events_.erase(events_.begin(), events_.end() - 1);
  events_.shrink_to_fit();
}

std::size_t JobEventLog::size() const {
  const std::scoped_lock lock(mutex_);
  return events_.size();
}

std::shared_ptr<const Model> JobEventLog::GetPreview() const {
  const std::scoped_lock lock(mutex_);
  return preview_;
}

void JobEventLog::SetPreview(std::shared_ptr<const Model> model) {
  const std::scoped_lock lock(mutex_);
  preview_.swap(model);
}

}  // namespace som::server
