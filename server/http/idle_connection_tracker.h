#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>

namespace som::server {

// Tracks connections with no admitted request, each of which holds a thread without authentication.
// At `max_connections`, shuts down the oldest, so that a new connection is never rejected.
// Thread-safe.
class IdleConnectionTracker {
 public:
  // Marks `socket` as idle, and so eligible for shutdown, for the lifetime of this object.
  class Registration {
   public:
    Registration(IdleConnectionTracker& tracker, int socket);
    Registration(const Registration&) = delete;
    Registration& operator=(const Registration&) = delete;
    ~Registration();

   private:
    IdleConnectionTracker& tracker_;
    std::uint64_t id_;
  };

  explicit IdleConnectionTracker(std::size_t max_connections) : max_connections_(max_connections) {}

  // Shuts down reading on all idle sockets, including those registered later.
  void Close();

 private:
  std::size_t max_connections_;
  std::mutex mutex_;
  std::map<std::uint64_t, int> sockets_;  // Keyed by registration ID, oldest first.
  std::uint64_t next_id_ = 0;
  bool closed_ = false;
};

}  // namespace som::server
