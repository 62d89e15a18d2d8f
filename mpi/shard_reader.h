#pragma once

#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "client/cli_common/table_source.h"
#include "core/dataset/dataset_builder.h"
#include "mpi/mpi_communicator.h"

namespace som::mpi {

// In an input path, this is replaced by the rank that reads the file.
inline constexpr std::string_view kRankPlaceholder = "{rank}";

// Reads the input files assigned to one rank. Errors include the file path.
class ShardReader {
 public:
  // Partitions `input_paths` across the ranks in order. The features are `features` or, if that is
  // empty, those of the first file that has rows. Collective.
  static absl::StatusOr<ShardReader> Open(std::span<const std::string> input_paths,
                                          const client::TableArguments& table_arguments,
                                          client::FeatureList features,
                                          const MpiCommunicator& communicator);

  // The same on all ranks.
  client::FeatureList GetFeatureList() const { return first_shard_columns_.GetFeatureList(); }
  const client::ForcedFeatures& forced_features() const { return first_shard_columns_.forced; }

  absl::Status ReadAllShards(DatasetBuilder& builder) const;

 private:
  ShardReader(client::TableArguments table_arguments, const MpiCommunicator& communicator)
      : table_arguments_(std::move(table_arguments)), communicator_(&communicator) {}

  absl::Status SynchronizeFeatures();
  absl::StatusOr<client::ColumnMapping> InferColumnSelection(const std::string& path) const;
  absl::Status ReadShard(const std::string& path, DatasetBuilder& builder) const;

  client::TableArguments table_arguments_;
  const MpiCommunicator* communicator_;
  std::vector<std::string> paths_;
  // From the first file with rows; `selection` has only `text_features`.
  client::ColumnMapping first_shard_columns_;
  bool has_explicit_features_ = false;
};

}  // namespace som::mpi
