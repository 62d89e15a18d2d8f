#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/communicator.h"
#include "core/dataset/training_options.h"
#include "core/features/row_batch.h"

namespace som {

struct Dataset;

// Builds a Dataset from a stream of row batches, storing 4 bytes per value. The result does not
// depend on the batch boundaries.
class DatasetBuilder {
 public:
  // Validates `options`, so that invalid settings fail before any rows are uploaded.
  static absl::StatusOr<DatasetBuilder> Create(const TrainingOptions& options);
  // Distributed variant: all ranks must pass the same arguments. `header` has the width, names and
  // text columns of the rows, and no values. `communicator` must outlive the
  // builder. Any later call may block in a collective, so a rank that gets an error must abort the
  // other ranks.
  static absl::StatusOr<DatasetBuilder> Create(const TrainingOptions& options,
                                               const RowBatch& header,
                                               const Communicator& communicator);

  DatasetBuilder(DatasetBuilder&&) noexcept;
  DatasetBuilder& operator=(DatasetBuilder&&) noexcept;
  ~DatasetBuilder();

  // All batches must have the same columns. After an error, discard the builder.
  absl::Status AddRows(const RowBatch& rows);

  // Starts a new shard at the next row. Warnings identify the shard by `name`.
  void BeginShard(const std::string& name);

  const TrainingOptions& options() const;

  // The number of rows received so far, and the memory used to store them.
  std::size_t row_count() const;
  std::size_t size_bytes() const;
  // Estimates the encoded dimension count of the rows added so far.
  std::size_t EstimateDimensionCount() const;

  // Selects the features, encodes the rows in place and moves them into the result.
  absl::StatusOr<Dataset> Build();

 private:
  struct State;
  explicit DatasetBuilder(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace som
