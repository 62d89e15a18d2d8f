#pragma once

#include <functional>

#include "absl/status/status.h"
#include "client/cli_common/flags.h"
#include "som/client/options.h"

namespace som::client {

class Client;

// The result of parsing the command line: connection options and the command to run.
struct Invocation {
  Options options = Options::FromEnvironment();
  std::function<absl::Status(const Client&)> run;
};

// Declares all commands and options of `som`. Flags::Parse then populates `invocation`.
Flags DeclareCommandLine(Invocation& invocation);

}  // namespace som::client
