// Plain JSON codecs for FindBmu and Score. Result keys match the output columns of the `som` CLI.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "core/features/row_batch.h"
#include "server/handlers/handler_util.h"
#include "server/handlers/kserve_handlers.h"
#include "server/handlers/scoring_handlers.h"
#include "server/http/codec.h"
#include "server/http/json_rows_parser.h"
#include "server/http/json_writer.h"

namespace som::server {
namespace {

using google::protobuf::Message;

// `RowEncoder` counts the rows of a response and writes the JSON members of each.
template <typename Request, typename Response, typename RowEncoder>
class ScoringCodec final : public Codec {
 public:
  using Codec::Codec;

  absl::Status Decode(std::string body, Message& message) override {
    auto& request = static_cast<Request&>(message);
    const HandlerContext& context = exchange().context;
    SOM_ASSIGN_OR_RETURN(const std::uint64_t version, ParseVersion(exchange().version));
    request.set_model(std::string(exchange().model));
    request.set_version(version);
    SOM_ASSIGN_OR_RETURN(const ModelHandle handle, FindRequestedModel(context, request));

    const std::size_t max_value_count = EstimateMaxValueCount(body);
    SOM_RETURN_IF_ERROR(ReserveParseMemory(body, max_value_count * sizeof(double)));
    request.mutable_rows()->mutable_doubles()->Reserve(max_value_count);
    JsonRowsParser parser(context, handle->model().schema.features, *request.mutable_rows());
    SOM_RETURN_IF_ERROR(ReadBody(std::move(body), parser, request));
    row_encoder_.emplace(request);
    SOM_ASSIGN_OR_RETURN(key_errors_, std::move(parser).Finish());
    return absl::OkStatus();
  }

  absl::Status Encode(const Message& message) override {
    const auto& response = static_cast<const Response&>(message);
    RowErrorCursor errors(response.errors());
    auto key_error = key_errors_.begin();
    JsonWriter json(&exchange().response_writer);
    json.BeginContainer('{');
    json.WriteMember("version", response.version());
    json.WriteKey("rows");
    json.BeginContainer('[');
    for (int row = 0, row_count = row_encoder_->CountRows(response); row < row_count; ++row) {
      json.BeginContainer('{');
      row_encoder_->WriteRow(response, row, json);
      std::string_view error = errors.GetNextError();
      if (key_error != key_errors_.end() && std::cmp_equal(key_error->row, row)) {
        error = (key_error++)->message;
      }
      if (!error.empty()) json.WriteMember("error", error);
      json.EndContainer('}');
    }
    json.EndContainer(']');
    json.EndContainer('}');
    json.EndLine();
    return absl::OkStatus();
  }

 private:
  static absl::Status ReadBody(std::string body, JsonRowsParser& parser, Request& request) {
    bool has_rows = false;
    const auto read_member = [&](std::string_view key, JsonValue value) {
      if (key == "rows") {
        if (std::exchange(has_rows, true)) return InvalidArgumentErrorf("duplicate key: rows");
        return ForEachElement(key, value, [&](JsonValue row) { return parser.AddRow(row); });
      }
      if (key == "features") {
        return ForEachElement(key, value,
                              [&](JsonValue name) { return parser.AddFeatureName(name); });
      }
      if (key == "model" || key == "version") {
        return InvalidArgumentErrorf(
            "{} must be set in the URL path, as in /v1/models/NAME/versions/2/score", key);
      }
      return ReadField(key, value, request);
    };
    SOM_RETURN_IF_ERROR(ReadJsonObject(std::move(body), read_member));
    return has_rows ? absl::OkStatus()
                    : InvalidArgumentErrorf(
                          R"(rows is required, as in {{"rows": [[1, 2], [3, null]]}})");
  }

  std::optional<RowEncoder> row_encoder_;
  std::vector<RowError> key_errors_;  // These replace the handler's errors for the same rows.
};

class ScoreRowEncoder {
 public:
  explicit ScoreRowEncoder(const v1::ScoreRequest& request)
      : has_explanations_(request.explain() > 0) {}

  static int CountRows(const v1::ScoreResponse& response) { return response.scores_size(); }

  void WriteRow(const v1::ScoreResponse& response, int row, JsonWriter& json) const {
    json.WriteMember("score", response.scores(row));
    json.WriteMember("p_value", response.p_values(row));
    json.WriteMember("is_anomaly", response.is_anomaly(row));
    json.WriteMember("cell", response.cells(row));
    json.WriteMember("hits", response.hits(row));
    json.WriteMember("rarity", response.rarities(row));
    json.WriteMember("distance", response.distances(row));
    if (has_explanations_) json.WriteMember("explanation", response.explanations(row));
  }

 private:
  bool has_explanations_;
};

class BmuRowEncoder {
 public:
  explicit BmuRowEncoder(const v1::FindBmuRequest& request) : k_(std::max(request.k(), 1U)) {}

  int CountRows(const v1::FindBmuResponse& response) const { return response.cells_size() / k_; }

  void WriteRow(const v1::FindBmuResponse& response, int row, JsonWriter& json) const {
    WriteCell(response, row * k_, json);
    if (k_ > 1) {
      json.WriteKey("next");
      json.BeginContainer('[');
      for (int rank = 1; rank < k_; ++rank) {
        json.BeginContainer('{');
        WriteCell(response, row * k_ + rank, json);
        json.EndContainer('}');
      }
      json.EndContainer(']');
    }
    if (!response.labels().empty()) {
      json.WriteMember("label", response.labels(row));
      json.WriteMember("label_share", response.label_shares(row));
    }
    if (!response.clusters().empty()) json.WriteMember("cluster", response.clusters(row));
  }

 private:
  static void WriteCell(const v1::FindBmuResponse& response, int index, JsonWriter& json) {
    const std::int64_t cell = response.cells(index);
    json.WriteMember("cell", cell);
    json.WriteKey("x");
    cell < 0 ? json.WriteNull() : json.WriteValue(cell % response.grid_width());
    json.WriteKey("y");
    cell < 0 ? json.WriteNull() : json.WriteValue(cell / response.grid_width());
    json.WriteMember("distance", response.distances(index));
  }

  int k_;
};

}  // namespace

std::unique_ptr<Codec> MakeScoreCodec(const HttpExchange& exchange) {
  return std::make_unique<ScoringCodec<v1::ScoreRequest, v1::ScoreResponse, ScoreRowEncoder>>(
      exchange);
}

std::unique_ptr<Codec> MakeBmuCodec(const HttpExchange& exchange) {
  return std::make_unique<ScoringCodec<v1::FindBmuRequest, v1::FindBmuResponse, BmuRowEncoder>>(
      exchange);
}

}  // namespace som::server
