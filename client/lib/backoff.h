#pragma once

#include "absl/status/status.h"
#include "client/lib/channel.h"

namespace som::client {

// Exponential backoff between the attempts of one RPC.
class Backoff {
 public:
  explicit Backoff(Channel& channel, Deadline deadline = Deadline::max())
      : channel_(&channel), deadline_(deadline) {}

  // Returns whether to retry after `status`. Sleeps for the backoff delay before returning true.
  bool ShouldRetry(const absl::Status& status);

  // Waits for a connection, up to the total delay of the remaining retries. For RPCs that are not
  // idempotent.
  void WaitForConnection();

 private:
  Channel* channel_;
  Deadline deadline_;
  int retry_count_ = 0;
};

}  // namespace som::client
