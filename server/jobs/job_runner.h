#pragma once

#include <stop_token>

#include "server/jobs/job_event_log.h"
#include "server/jobs/job_scheduler.h"
#include "server/registry/registry.h"

namespace som::server {

// Trains a model, appending progress events to `log`, and publishes it. Returns the terminal event
// for the caller to append. On return, `request.rows` has been freed, and `request.reservation` has
// been released or transferred to the new version.
JobEvent TrainAndPublish(JobRequest request, Registry& registry, JobEventLog& log,
                         const std::stop_token& stop);

}  // namespace som::server
