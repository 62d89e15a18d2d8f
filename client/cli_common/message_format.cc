#include "client/cli_common/message_format.h"

#include <algorithm>
#include <format>

#include "absl/strings/ascii.h"
#include "client/cli_common/console.h"
#include "core/util/file_util.h"
#include "core/util/status.h"
#include "core/util/text.h"
#include "google/protobuf/util/json_util.h"

namespace som::client {

std::string FormatEnum(const google::protobuf::EnumDescriptor& descriptor, int value) {
  if (value == 0) return "";
  const auto* value_descriptor = descriptor.FindValueByNumber(value);
  if (value_descriptor == nullptr) return std::to_string(value);
  const std::size_t prefix_length =
      descriptor.value(0)->name().rfind('_') + 1;  // Value 0 is <PREFIX>_UNSPECIFIED.
  std::string name = absl::AsciiStrToLower(value_descriptor->name().substr(prefix_length));
  std::ranges::replace(name, '_', '-');
  return name;
}

absl::Status PrintJson(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  options.always_print_primitive_fields = true;
  std::string json;
  const auto status = google::protobuf::util::MessageToJsonString(message, &json, options);
  if (!status.ok()) return absl::InternalError(status.ToString());
  return WriteToStdout(json + '\n');
}

absl::Status PrintResult(bool json, const google::protobuf::Message& message,
                         std::string_view text) {
  return json ? PrintJson(message) : WriteToStdout(text);
}

absl::Status PrintVersion(bool json, std::string_view verb, const v1::ModelInfo& model) {
  return PrintResult(json, model,
                     std::format("{} {} version {}{}\n", verb, model.name(), model.version(),
                                 model.served() ? "" : ", which waits for `som promote`"));
}

std::string FormatDifferences(
    const google::protobuf::RepeatedPtrField<v1::Difference>& differences) {
  std::string text;
  for (const v1::Difference& difference : differences) {
    if (!text.empty()) text += "; ";
    if (difference.has_seen_category()) {
      text += std::format("{}: seen {}, expected {}", difference.feature(),
                          QuoteExcerpt(difference.seen_category()),
                          QuoteExcerpt(difference.expected_category()));
    } else {
      text += std::format("{} {} (against {})", difference.feature(),
                          FormatRounded(difference.seen()), FormatRounded(difference.expected()));
    }
  }
  return text;
}

void PrintWarnings(const google::protobuf::RepeatedPtrField<std::string>& warnings) {
  for (const std::string& warning : warnings) PrintToStderr("warning: " + warning);
}

FeatureList GetFeatureList(const v1::ModelInfo& model) {
  FeatureList features{.names = {model.features().begin(), model.features().end()}};
  for (int i = 0; i < model.feature_infos_size(); ++i) {
    if (model.feature_infos(i).type() == v1::FEATURE_TYPE_CATEGORICAL) {
      features.categorical_indices.push_back(i);
    }
  }
  return features;
}

}  // namespace som::client
