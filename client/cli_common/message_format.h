#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "client/table/column_selection.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"
#include "som/v1/lookup.pb.h"
#include "som/v1/model.pb.h"

// Text formatting of protobuf messages.
namespace som::client {

// Returns the command-line name of an enum value: "cut-gaussian" for NEIGHBOURHOOD_CUT_GAUSSIAN,
// and "" for the unspecified value.
std::string FormatEnum(const google::protobuf::EnumDescriptor& descriptor, int value);

template <typename Enum>
std::string FormatEnum(Enum value) {
  return FormatEnum(*google::protobuf::GetEnumDescriptor<Enum>(), value);
}

// Prints `message` as one line of protobuf JSON, with the .proto field names.
absl::Status PrintJson(const google::protobuf::Message& message);

// Prints `message` as JSON if `json` is true, and `text` otherwise.
absl::Status PrintResult(bool json, const google::protobuf::Message& message,
                         std::string_view text);

// Prints the result of a command on a model version, such as "imported iris version 2".
absl::Status PrintVersion(bool json, std::string_view verb, const v1::ModelInfo& model);

// Returns text such as `width 3.1 (against 1.2); country: seen "KP", expected "DE"`.
std::string FormatDifferences(
    const google::protobuf::RepeatedPtrField<v1::Difference>& differences);

void PrintWarnings(const google::protobuf::RepeatedPtrField<std::string>& warnings);

FeatureList GetFeatureList(const v1::ModelInfo& model);

}  // namespace som::client
