#include "core/io/model_file.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "core/io/file_format.h"
#include "core/io/parsed_size_estimator.h"
#include "core/io/proto_conversion.h"
#include "core/io/proto_util.h"
#include "core/io/scoring_codec.h"
#include "core/util/status.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "som/v1/stored.pb.h"

namespace som {
namespace {

constexpr FileKind kModelFile = {
    .magic = "SOMDMODL", .display_name = "model file", .max_format_version = 2};

template <typename Enum>
absl::Status DecodeEnum(ProtoEnum<Enum> stored, std::string_view field, Enum& value) {
  const std::optional<Enum> decoded = FromProto<Enum>(stored);
  if (!decoded)
    return InvalidArgumentErrorf("unknown {} value {}", field, static_cast<int>(stored));
  value = *decoded;
  return absl::OkStatus();
}

absl::Status DecodeGrid(const v1::Grid& stored, Grid& grid) {
  constexpr std::uint32_t kMaxSideLength = std::numeric_limits<int>::max();
  grid = {.width = static_cast<int>(std::min(stored.width(), kMaxSideLength)),
          .height = static_cast<int>(std::min(stored.height(), kMaxSideLength)),
          .wrap_x = stored.wrap_x(),
          .wrap_y = stored.wrap_y()};
  return DecodeEnum(stored.lattice(), "lattice", grid.lattice);
}

void EncodeScaler(const Scaler& scaler, v1::StoredScaler& stored) {
  stored.set_kind(ToProto(scaler.kind));
  AppendToField(scaler.origins, stored.mutable_origins());
  AppendToField(scaler.gains, stored.mutable_gains());
  AppendToField(scaler.shifts, stored.mutable_shifts());
  AppendToField(scaler.factors, stored.mutable_factors());
}

absl::Status DecodeScaler(const v1::StoredScaler& stored, Scaler& scaler) {
  scaler = {.origins = ToVector(stored.origins()),
            .gains = ToVector(stored.gains()),
            .shifts = ToVector(stored.shifts()),
            .factors = ToVector(stored.factors())};
  return DecodeEnum(stored.kind(), "scaling", scaler.kind);
}

void EncodeFeatureEncoding(const FeatureEncoding& encoding, v1::StoredEncoding& stored) {
  stored.set_categorical(encoding.is_categorical);
  AppendToField(encoding.categories, stored.mutable_categories());
  AppendToField(encoding.sentinels, stored.mutable_sentinels());
  stored.set_first_indicator(encoding.first_indicator);
  stored.set_log_scale(encoding.log_scale);
  stored.set_log_center(encoding.log_center);
}

FeatureEncoding DecodeFeatureEncoding(const v1::StoredEncoding& stored) {
  return {.is_categorical = stored.categorical(),
          .categories = ToVector(stored.categories()),
          .sentinels = ToVector(stored.sentinels()),
          .first_indicator = stored.first_indicator(),
          .log_scale = stored.log_scale(),
          .log_center = stored.log_center()};
}

void EncodeLabels(const CellLabels& labels, v1::StoredLabels& stored) {
  AppendToField(labels.names, stored.mutable_names());
  AppendToField(labels.majority_labels, stored.mutable_winners());
  AppendToField(labels.majority_fractions, stored.mutable_shares());
  AppendToField(labels.source_cells, stored.mutable_sources());
}

CellLabels DecodeLabels(const v1::StoredLabels& stored) {
  return {.names = ToVector(stored.names()),
          .majority_labels = ToVector(stored.winners()),
          .majority_fractions = ToVector(stored.shares()),
          .source_cells = ToVector(stored.sources())};
}

absl::Status DecodeSchedule(const v1::Schedule& stored, Schedule& schedule) {
  schedule = {.start = stored.start(), .end = stored.end()};
  return DecodeEnum(stored.decay(), "decay", schedule.decay);
}

void EncodeTrainingConfig(const TrainingConfig& config, v1::StoredPlan& stored) {
  stored.set_algorithm(ToProto(config.algorithm));
  stored.set_epochs(config.epoch_count);
  stored.set_steps(config.step_count);
  stored.set_neighbourhood(ToProto(config.neighbourhood));
  *stored.mutable_sigma() = ToProto(config.sigma);
  *stored.mutable_learning_rate() = ToProto(config.learning_rate);
  stored.set_row_order(ToProto(config.row_order));
  stored.set_start(ToProto(config.initialization));
  stored.set_seed(config.seed);
  if (config.min_improvement) stored.set_min_improvement(*config.min_improvement);
  stored.set_all_rows(config.use_all_rows);
}

absl::Status DecodeTrainingConfig(const v1::StoredPlan& stored, TrainingConfig& config) {
  config = {.epoch_count = stored.epochs(),
            .step_count = stored.steps(),
            .seed = stored.seed(),
            .use_all_rows = stored.all_rows()};
  if (stored.has_min_improvement()) config.min_improvement = stored.min_improvement();
  SOM_RETURN_IF_ERROR(DecodeEnum(stored.algorithm(), "algorithm", config.algorithm));
  SOM_RETURN_IF_ERROR(DecodeEnum(stored.neighbourhood(), "neighbourhood", config.neighbourhood));
  SOM_RETURN_IF_ERROR(DecodeSchedule(stored.sigma(), config.sigma));
  SOM_RETURN_IF_ERROR(DecodeSchedule(stored.learning_rate(), config.learning_rate));
  SOM_RETURN_IF_ERROR(DecodeEnum(stored.row_order(), "row_order", config.row_order));
  return DecodeEnum(stored.start(), "start", config.initialization);
}

void EncodeTrainingRecord(const TrainingRecord& training, v1::StoredTraining& stored) {
  EncodeTrainingConfig(training.config, *stored.mutable_plan());
  AppendToField(training.feature_weights, stored.mutable_feature_weights());
  for (const EpochSummary& epoch : training.epochs) {
    stored.add_epoch_sigmas(epoch.sigma);
    stored.add_epoch_learning_rates(epoch.learning_rate);
    stored.add_epoch_quantization_errors(epoch.quantization_error);
  }
  AppendToField(training.warnings, stored.mutable_warnings());
  stored.set_rows(training.row_count);
  stored.set_quantization_error(training.quantization_error);
  stored.set_topographic_error(training.topographic_error);
}

absl::Status DecodeTrainingRecord(const v1::StoredTraining& stored, TrainingRecord& training) {
  training = {.feature_weights = ToVector(stored.feature_weights()),
              .warnings = ToVector(stored.warnings()),
              .row_count = stored.rows(),
              .quantization_error = stored.quantization_error(),
              .topographic_error = stored.topographic_error()};
  const int epoch_count = stored.epoch_sigmas_size();
  if (stored.epoch_learning_rates_size() != epoch_count ||
      stored.epoch_quantization_errors_size() != epoch_count) {
    return InvalidArgumentErrorf(
        "epoch_sigmas, epoch_learning_rates and epoch_quantization_errors must have equal lengths, "
        "got {}, {} and {}",
        epoch_count, stored.epoch_learning_rates_size(), stored.epoch_quantization_errors_size());
  }
  for (int i = 0; i < epoch_count; ++i) {
    training.epochs.push_back({.sigma = stored.epoch_sigmas(i),
                               .learning_rate = stored.epoch_learning_rates(i),
                               .quantization_error = stored.epoch_quantization_errors(i)});
  }
  return DecodeTrainingConfig(stored.plan(), training.config);
}

void EncodeStoredModel(const Model& model, v1::StoredModel& stored) {
  *stored.mutable_grid() = ToProto(model.grid);
  stored.set_metric(ToProto(model.metric));
  AppendToField(model.schema.features, stored.mutable_features());
  AppendToField(model.schema.columns, stored.mutable_columns());
  for (const FeatureEncoding& encoding : model.schema.encodings) {
    EncodeFeatureEncoding(encoding, *stored.add_encodings());
  }
  EncodeScaler(model.scaler, *stored.mutable_scaler());
  AppendToField(model.cells.values(), stored.mutable_cells());
  AppendToField(model.hits, stored.mutable_hits());
  AppendToField(model.cell_errors, stored.mutable_cell_errors());
  EncodeLabels(model.labels, *stored.mutable_labels());
  *stored.mutable_scoring() = EncodeScoring(model.scoring);
  EncodeTrainingRecord(model.training, *stored.mutable_training());
}

// Allocations are sized by the data present in `stored`, never by its declared dimensions.
absl::Status DecodeStoredModel(const v1::StoredModel& stored, Model& model) {
  model.schema = {.features = ToVector(stored.features()), .columns = ToVector(stored.columns())};
  for (const v1::StoredEncoding& encoding : stored.encodings()) {
    model.schema.encodings.push_back(DecodeFeatureEncoding(encoding));
  }
  SOM_ASSIGN_OR_RETURN(model.cells,
                       ToMatrix("cells", stored.cells(), model.schema.CountDimensions()));
  model.hits = ToVector(stored.hits());
  model.cell_errors = ToVector(stored.cell_errors());
  model.labels = DecodeLabels(stored.labels());
  SOM_RETURN_IF_ERROR(DecodeGrid(stored.grid(), model.grid));
  SOM_RETURN_IF_ERROR(DecodeEnum(stored.metric(), "metric", model.metric));
  SOM_RETURN_IF_ERROR(DecodeScaler(stored.scaler(), model.scaler));
  SOM_RETURN_IF_ERROR(DecodeTrainingRecord(stored.training(), model.training));
  SOM_ASSIGN_OR_RETURN(model.scoring, DecodeScoring(stored.scoring(), model.schema));
  return ValidateModel(model);
}

}  // namespace

std::string EncodeModel(const Model& model) {
  v1::StoredModel stored;
  EncodeStoredModel(model, stored);
  // A model that format 1 can express stays readable by an older server.
  const bool needs_format_2 = !stored.encodings().empty() || stored.scoring().has_local();
  return SerializeWithChecksum(kModelFile, stored, needs_format_2 ? 2 : 1);
}

absl::StatusOr<Model> DecodeModel(std::string_view file) {
  SOM_ASSIGN_OR_RETURN(const auto stored, ParseWithChecksum<v1::StoredModel>(kModelFile, file));
  Model model;
  if (const absl::Status status = DecodeStoredModel(stored, model); !status.ok()) {
    return InvalidArgumentErrorf("invalid model file: {}", std::string(status.message()));
  }
  return model;
}

absl::StatusOr<ModelMemoryEstimate> EstimateModelMemory(std::string_view file) {
  constexpr std::size_t kBaselineOverheadBytes = std::size_t{16}
                                                 << 10U;  // Every file has this per-field overhead.
  SOM_ASSIGN_OR_RETURN(const std::string_view payload, ExtractPayload(kModelFile, file));
  google::protobuf::io::ArrayInputStream input(payload.data(), static_cast<int>(payload.size()));
  v1::StoredModel stored;
  const std::optional<std::size_t> overhead = EstimateParseOverhead(input, payload.size(), stored);
  if (!overhead) return InvalidArgumentErrorf("the model file is malformed");
  const std::size_t extra_bytes =
      std::max(*overhead, kBaselineOverheadBytes) - kBaselineOverheadBytes;
  // The index stores the codebook once as floats and once quantized to 16 bits. Its per-cell tables
  // are about as large as the hits and scores.
  const std::size_t index_bytes = file.size() + file.size() / 2;
  const std::size_t serving_bytes = file.size() + index_bytes + extra_bytes / 2;
  const std::size_t parsing_bytes =
      ModelMemoryEstimate::kMinDecodingCopyCount * file.size() + 2 * extra_bytes;
  return ModelMemoryEstimate{.decoding_bytes = std::max(parsing_bytes, file.size() + serving_bytes),
                             .serving_bytes = serving_bytes};
}

bool HasModelFileMagic(std::string_view file) { return file.starts_with(kModelFile.magic); }

}  // namespace som
