#pragma once

#include <cstdint>
#include <string>

#include "client/cli_common/table_source.h"
#include "som/v1/training.pb.h"

namespace som::client {

// Common arguments. Each command uses only the fields that it declares options for.
struct CommandArguments {
  std::string model;
  std::uint64_t version = 0;
  std::string job_id;
  TableArguments table;
  std::string path;  // The file to import or write.
  bool json = false;
};

struct TrainArguments : CommandArguments {
  v1::TrainRequest request;
  std::string start_cells_path;
  bool detach = false;
};

}  // namespace som::client
