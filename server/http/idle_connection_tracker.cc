#include "server/http/idle_connection_tracker.h"

#include <sys/socket.h>

#include <ranges>

namespace som::server {

IdleConnectionTracker::Registration::Registration(IdleConnectionTracker& tracker, int socket)
    : tracker_(tracker) {
  const std::scoped_lock lock(tracker.mutex_);
  if (tracker.sockets_.size() == tracker.max_connections_) {
    shutdown(tracker.sockets_.extract(tracker.sockets_.begin()).mapped(), SHUT_RDWR);
  }
  // NOLINTNEXTLINE(cppcoreguidelines-prefer-member-initializer): requires the lock.
  id_ = tracker.next_id_++;
  tracker.sockets_.emplace(id_, socket);
  if (tracker.closed_) shutdown(socket, SHUT_RD);
}

IdleConnectionTracker::Registration::~Registration() {
  const std::scoped_lock lock(tracker_.mutex_);
  tracker_.sockets_.erase(id_);
}

void IdleConnectionTracker::Close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  for (const int socket : sockets_ | std::views::values) shutdown(socket, SHUT_RD);
}

}  // namespace som::server
