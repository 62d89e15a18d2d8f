#pragma once

// Loads models into memory, subject to a MemoryBudget.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/io/model_file.h"
#include "core/model/model.h"
#include "server/registry/catalog.h"
#include "server/registry/model_version.h"
#include "server/storage/model_store.h"
#include "server/util/memory_budget.h"

namespace som::server {

// `estimate` is the memory estimate for `file_contents`. The result takes ownership of
// `reservation`. Its metadata is unset.
absl::StatusOr<std::shared_ptr<ModelVersion>> DecodeVersion(std::string_view name,
                                                            std::string_view file_contents,
                                                            const ModelMemoryEstimate& estimate,
                                                            MemoryReservation& reservation);

// A decoded version and its serialized form. The version's metadata is unset.
struct PreparedVersion {
  std::shared_ptr<ModelVersion> version;
  std::string file_contents;
};

// Serializes `model` and decodes the result, so that inference results are identical after a
// restart. The version takes ownership of `reservation`.
absl::StatusOr<PreparedVersion> PrepareVersion(std::string_view name, Model model,
                                               MemoryReservation& reservation);

// Loads every non-deleted model in `store`. Served versions are loaded first, so they have priority
// for `memory_budget`. The caller must call ApplyManifest on each entry.
absl::StatusOr<std::vector<CatalogEntry>> LoadAllModels(ModelStore& store,
                                                        MemoryBudget& memory_budget);

}  // namespace som::server
