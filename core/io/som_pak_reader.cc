#include <algorithm>
#include <charconv>
#include <cmath>
#include <format>
#include <limits>
#include <map>
#include <ranges>
#include <span>
#include <utility>

#include "absl/strings/ascii.h"
#include "core/base/cancellation.h"
#include "core/base/limits.h"
#include "core/features/row_batch.h"
#include "core/io/som_pak.h"
#include "core/io/som_pak_keywords.h"
#include "core/util/status.h"
#include "core/util/text.h"

namespace som {
namespace {

constexpr double kNoLowerBound = -std::numeric_limits<double>::infinity();
constexpr std::string_view kWhitespace = " \t\v\f";
constexpr std::string_view kHeaderDescription =
    R"(a SOM_PAK header such as "4 hexa 12 8 gaussian")";

// Tokenizes one line and creates errors that include its line number.
class LineParser {
 public:
  LineParser() = default;
  LineParser(std::size_t line_number, std::string_view text)
      : line_number_(line_number), remaining_(text) {}

  // Returns an empty view at the end of the line.
  std::string_view NextToken() {
    remaining_.remove_prefix(
        std::min(remaining_.find_first_not_of(kWhitespace), remaining_.size()));
    const std::string_view token = remaining_.substr(0, remaining_.find_first_of(kWhitespace));
    remaining_.remove_prefix(token.size());
    return token;
  }
  std::string_view PeekToken() const { return LineParser(*this).NextToken(); }

  absl::Status MakeError(std::string_view message) const {
    return InvalidArgumentErrorf("line {}: {}", line_number_, message);
  }
  absl::Status AddLineNumber(const absl::Status& status) const {
    return status.ok() ? status : MakeError(std::string(status.message()));
  }
  absl::Status MakeExpectedError(std::string_view expected, std::string_view actual) const {
    if (actual.empty()) return MakeError(std::format("expected {}, got end of line", expected));
    return MakeError(std::format("expected {}, got {:?}", expected, actual.substr(0, 40)));
  }
  absl::Status ExpectEnd(std::string_view preceding) {
    const std::string_view token = NextToken();
    return token.empty() ? absl::OkStatus()
                         : MakeExpectedError(std::format("only {}", preceding), token);
  }

  template <typename T>
  absl::StatusOr<T> ParseNumber(std::string_view expected) {
    const std::string_view token = NextToken();
    const std::string_view digits =
        token.substr(token.starts_with('+') && !token.starts_with("+-"));
    T value{};
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    if (error != std::errc() || end != digits.end() || !std::isfinite(value)) {
      return MakeExpectedError(expected, token);
    }
    return value;
  }

  // Returns the index of the next token in `keywords`, ignoring case.
  template <typename T>
  absl::StatusOr<T> ParseKeyword(std::span<const std::string_view> keywords) {
    const std::string_view token = NextToken();
    const auto match = std::ranges::find(keywords, absl::AsciiStrToLower(std::string(token)));
    if (match == keywords.end()) {
      return MakeExpectedError(std::format("one of {:n}", keywords), token);
    }
    return static_cast<T>(match - keywords.begin());
  }

 private:
  std::size_t line_number_ = 0;
  std::string_view remaining_;
};

// Calls `visitor` on each non-blank line. Stops at the first error.
absl::Status ForEachLine(std::string_view text, auto visitor) {
  for (std::size_t line_number = 1; !text.empty(); ++line_number) {
    const std::size_t length = std::min(text.find_first_of("\r\n"), text.size());
    const LineParser line(line_number, text.substr(0, length));
    text.remove_prefix(length);
    text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min(text.size(), 1UZ));
    if (!line.PeekToken().empty()) SOM_RETURN_IF_ERROR(visitor(line));
  }
  return absl::OkStatus();
}

std::string PercentDecode(std::string_view token) {
  std::string name;
  while (!token.empty()) {
    const std::string_view hex_digits = token.substr(1, 2);
    unsigned char byte = 0;
    const bool is_encoded =
        token.front() == '%' && hex_digits.size() == 2 &&
        std::from_chars(hex_digits.begin(), hex_digits.end(), byte, 16).ptr == hex_digits.end();
    name += is_encoded ? static_cast<char>(byte) : token.front();
    token.remove_prefix(is_encoded ? 3 : 1);
  }
  return name;
}

// The lines of a file, grouped by kind. No allocation is sized by the header's dimensions.
struct CodSections {
  LineParser header;
  std::size_t feature_count = 0;
  std::vector<LineParser> cell_lines;
  // Keyed by "#n" or by the token after "#somd". Each parser is positioned after its key.
  std::map<std::string_view, LineParser> settings;
  bool has_extensions = false;  // Whether the file has "#somd" lines.

  absl::StatusOr<std::string> ParseName(const LineParser& line, std::string_view token) const {
    std::string name = has_extensions ? PercentDecode(token) : std::string(token);
    if (name.size() > kMaxNameBytes) {
      return line.MakeExpectedError(std::format("a name of at most {} bytes", kMaxNameBytes),
                                    token);
    }
    if (!IsUtf8(name)) return line.MakeExpectedError("a name in UTF-8", token);
    return name;
  }
};

absl::Status ReadHeader(LineParser line, CodSections& sections, Model& model) {
  sections.header = line;
  SOM_ASSIGN_OR_RETURN(sections.feature_count, line.ParseNumber<std::size_t>(kHeaderDescription));
  if (sections.feature_count < 1 || sections.feature_count > kMaxFeatures) {
    return line.MakeError(std::format("feature count must be in [1, {}], got {}", kMaxFeatures,
                                      sections.feature_count));
  }
  SOM_ASSIGN_OR_RETURN(model.grid.lattice, line.ParseKeyword<Lattice>(som_pak::kLatticeKeywords));
  SOM_ASSIGN_OR_RETURN(model.grid.width, line.ParseNumber<int>("the grid width"));
  SOM_ASSIGN_OR_RETURN(model.grid.height, line.ParseNumber<int>("the grid height"));
  if (!line.PeekToken().empty() && !line.PeekToken().starts_with('#')) {
    SOM_ASSIGN_OR_RETURN(model.training.config.neighbourhood,
                         line.ParseKeyword<NeighbourhoodShape>(som_pak::kNeighbourhoodKeywords));
  }
  return line.AddLineNumber(ValidateGrid(model.grid, sections.feature_count));
}

absl::Status ReadComment(LineParser line, CodSections& sections) {
  constexpr std::array<std::string_view, 7> kSettingKeys = {
      "metric", "wrap", "scaling", "centres", "factors", "log_centres", "log_scales"};
  std::string_view key = line.NextToken();
  // Otherwise a non-breaking space would silently turn a setting into a comment.
  const std::string_view key_prefix = key.substr(0, key.find("\u00a0"));
  if (key_prefix != key &&
      (key_prefix == som_pak::kExtensionPrefix || key_prefix == som_pak::kNamesPrefix)) {
    return line.MakeExpectedError("ASCII spaces between tokens", key);
  }
  if (key == som_pak::kExtensionPrefix) {
    sections.has_extensions = true;
    SOM_ASSIGN_OR_RETURN(const std::size_t key_index, line.ParseKeyword<std::size_t>(kSettingKeys));
    key = kSettingKeys.at(key_index);
  } else if (key != som_pak::kNamesPrefix) {
    return absl::OkStatus();
  }
  if (sections.settings.emplace(key, line).second) return absl::OkStatus();
  return line.MakeError(std::format("duplicate setting {:?}", key));
}

absl::StatusOr<CodSections> SplitSections(std::string_view text, Model& model) {
  CodSections sections;
  SOM_RETURN_IF_ERROR(ForEachLine(text, [&](const LineParser& line) {
    if (line.PeekToken().starts_with('#')) return ReadComment(line, sections);
    if (sections.feature_count == 0) return ReadHeader(line, sections, model);
    if (sections.cell_lines.size() == model.grid.cell_count()) {
      return line.MakeError(std::format("too many cells for the {}x{} grid in the header",
                                        model.grid.width, model.grid.height));
    }
    sections.cell_lines.push_back(line);
    return absl::OkStatus();
  }));
  if (sections.feature_count == 0) {
    return InvalidArgumentErrorf("line 1: expected {}, got end of file", kHeaderDescription);
  }
  if (sections.cell_lines.size() < model.grid.cell_count()) {
    return (sections.cell_lines.empty() ? sections.header : sections.cell_lines.back())
        .MakeError(std::format("unexpected end of file after {} of {}", sections.cell_lines.size(),
                               FormatCountWithNoun(model.grid.cell_count(), "cell")));
  }
  return sections;
}

absl::StatusOr<std::vector<std::string>> ReadFeatureNames(const CodSections& sections) {
  std::vector<std::string> names;
  if (!sections.settings.contains(som_pak::kNamesPrefix)) {
    for (std::size_t f = 0; f < sections.feature_count; ++f) names.push_back(std::format("f{}", f));
    return names;
  }
  const std::string expected = FormatCountWithNoun(sections.feature_count, "feature name");
  LineParser line = sections.settings.at(som_pak::kNamesPrefix);
  while (names.size() < sections.feature_count) {
    if (line.PeekToken().empty()) return line.MakeExpectedError(expected, "");
    SOM_ASSIGN_OR_RETURN(names.emplace_back(), sections.ParseName(line, line.NextToken()));
  }
  SOM_RETURN_IF_ERROR(line.ExpectEnd(expected));
  SOM_RETURN_IF_ERROR(line.AddLineNumber(ValidateNames(names)));
  return names;
}

// Parses one number > `lower_bound` per feature into `values`.
absl::Status ReadFeatureValues(LineParser line, double lower_bound, std::span<double> values) {
  constexpr std::string_view kExpected = "a number for each feature";
  for (double& value : values) {
    SOM_ASSIGN_OR_RETURN(value, line.ParseNumber<double>(kExpected));
    if (value <= lower_bound) {
      return line.MakeError(std::format("value must be > {}, got {}", lower_bound, value));
    }
  }
  return line.ExpectEnd(kExpected);
}

absl::Status ReadSettings(const CodSections& sections, Model& model) {
  for (auto [key, line] : sections.settings) {
    if (key == "metric") {
      SOM_ASSIGN_OR_RETURN(model.metric, line.ParseKeyword<Metric>(som_pak::kMetricKeywords));
    } else if (key == "scaling") {
      SOM_ASSIGN_OR_RETURN(model.scaler.kind,
                           line.ParseKeyword<Scaling>(som_pak::kScalingKeywords));
    } else if (key == "wrap") {
      SOM_ASSIGN_OR_RETURN(const int wrap, line.ParseKeyword<int>(som_pak::kWrapKeywords));
      model.grid.wrap_x = wrap % 2 == 1;
      model.grid.wrap_y = wrap / 2 == 1;
      SOM_RETURN_IF_ERROR(line.AddLineNumber(ValidateGrid(model.grid, sections.feature_count)));
    } else if (key == "centres") {
      SOM_RETURN_IF_ERROR(ReadFeatureValues(line, kNoLowerBound, model.scaler.origins));
    } else if (key == "factors") {
      SOM_RETURN_IF_ERROR(ReadFeatureValues(line, 0, model.scaler.gains));
    }
  }
  return absl::OkStatus();
}

// ReadSettings stores the centers and factors as the scaler's first step. They apply after a
// logarithm, so this moves them to the second step, and stores the log parameters as the first.
absl::Status ReadLogTransforms(const CodSections& sections, Model& model) {
  std::vector<double> log_centers(sections.feature_count);
  std::vector<double> log_scales(sections.feature_count);
  for (const auto& [key, line] : sections.settings) {
    if (key != "log_centres" && key != "log_scales") continue;
    SOM_RETURN_IF_ERROR(
        ReadFeatureValues(line, kNoLowerBound, key == "log_scales" ? log_scales : log_centers));
  }
  Scaler& scaler = model.scaler;
  for (std::size_t f = 0; f < sections.feature_count; ++f) {
    if (log_scales[f] == 0) continue;
    scaler.shifts[f] = static_cast<float>(std::exchange(scaler.origins[f], log_centers[f]));
    scaler.factors[f] = static_cast<float>(std::exchange(scaler.gains[f], 1 / log_scales[f]));
    if (log_scales[f] < std::numeric_limits<double>::min() || !std::isfinite(scaler.shifts[f]) ||
        !std::isnormal(scaler.factors[f])) {
      return sections.settings.at("log_scales")
          .MakeError(std::format("the log scale, center or factor of {:?} is out of range",
                                 model.schema.features[f]));
    }
    model.schema.encodings.resize(sections.feature_count);
    model.schema.encodings[f].log_scale = 1;
  }
  return absl::OkStatus();
}

// Consumes the values of each cell line and returns them in row-major order, with NaN for "x".
absl::StatusOr<std::vector<double>> ReadCellValues(CodSections& sections,
                                                   const std::stop_token& stop) {
  const std::string expected = std::format("{} with a decimal point, or \"x\" for a missing one",
                                           FormatCountWithNoun(sections.feature_count, "number"));
  std::vector<double> values;
  for (LineParser& line : sections.cell_lines) {
    SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
    for (std::size_t f = 0; f < sections.feature_count; ++f) {
      if (line.PeekToken() == "x") {
        line.NextToken();
        values.push_back(std::numeric_limits<double>::quiet_NaN());
      } else {
        SOM_ASSIGN_OR_RETURN(values.emplace_back(), line.ParseNumber<double>(expected));
      }
    }
  }
  return values;
}

// Returns NaN if `feature` is missing in all of `cells`.
double ComputeMeanOverCells(std::span<const double> values, std::size_t feature_count,
                            std::size_t feature, const auto& cells) {
  double mean = 0;
  double value_count = 0;
  for (const std::size_t cell : cells) {
    const double value = values[cell * feature_count + feature];
    if (!std::isnan(value)) mean = std::lerp(mean, value, 1 / ++value_count);
  }
  return value_count > 0 ? mean : std::numeric_limits<double>::quiet_NaN();
}

absl::StatusOr<std::vector<double>> ComputeFeatureMeans(const CodSections& sections,
                                                        std::span<const double> values,
                                                        std::span<const std::string> names) {
  std::vector<double> means;
  for (std::size_t f = 0; f < sections.feature_count; ++f) {
    means.push_back(ComputeMeanOverCells(values, sections.feature_count, f,
                                         std::views::iota(0UZ, sections.cell_lines.size())));
    if (std::isnan(means.back())) {
      return sections.cell_lines.front().MakeError(
          std::format("no cell has a value for {:?}", names[f]));
    }
  }
  return means;
}

// Scales `values` into `model.cells`. A missing value is imputed with the mean of the cell's
// neighbours or, if it is missing there too, with the feature's entry in `means`.
absl::Status ScaleCells(const CodSections& sections, std::span<const double> values,
                        std::span<const double> means, Model& model) {
  model.cells = Matrix(sections.cell_lines.size(), sections.feature_count);
  for (const auto [cell, line] : std::views::enumerate(sections.cell_lines)) {
    const std::vector<int> neighbours = model.grid.GetNeighbours(cell);
    for (std::size_t f = 0; f < sections.feature_count; ++f) {
      double value = values[cell * sections.feature_count + f];
      if (std::isnan(value)) {
        value = ComputeMeanOverCells(values, sections.feature_count, f, neighbours);
      }
      if (std::isnan(value)) value = means[f];
      const double scaled = model.encoder().EncodeValue(f, value);
      if (std::abs(scaled) > kMaxScaledValue) {
        return line.MakeError(
            std::format("the values of {:?} differ from their center by more than {}",
                        model.schema.features[f], kMaxScaledValue));
      }
      model.cells[cell][f] = static_cast<float>(scaled);
    }
    if (model.metric == Metric::kCosine && !NormalizeVector(model.cells[cell])) {
      return line.MakeError("a cell must not be all zeros with the cosine metric");
    }
  }
  return absl::OkStatus();
}

// SOM_PAK lists a cell's most frequent label first, and reserves two prefixes for training options.
std::string_view GetFirstLabel(LineParser line) {
  std::string_view token = line.NextToken();
  while (token.starts_with("weight=") || token.starts_with("fixed=")) token = line.NextToken();
  return token;
}

absl::StatusOr<CellLabels> ReadLabels(const CodSections& sections, const Model& model) {
  std::map<std::string, std::int32_t> index_by_name;
  std::vector<std::string> names;
  std::vector<std::int32_t> labels;
  std::vector<std::int32_t> cells;
  for (const auto [cell, line] : std::views::enumerate(sections.cell_lines)) {
    const std::string_view token = GetFirstLabel(line);
    if (token.empty()) continue;
    SOM_ASSIGN_OR_RETURN(const std::string name, sections.ParseName(line, token));
    const auto [entry, is_new] = index_by_name.try_emplace(name, names.size());
    if (is_new) names.push_back(name);
    if (names.size() > kMaxLabels) {
      return line.MakeError(std::format("too many distinct labels: the maximum is {}", kMaxLabels));
    }
    labels.push_back(entry->second);
    cells.push_back(cell);
  }
  return LabelCells(model.cells, model.metric, names, labels, cells, {});
}

}  // namespace

absl::StatusOr<Model> ImportCod(std::string_view text, const std::stop_token& stop) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());

  Model model;
  SOM_ASSIGN_OR_RETURN(CodSections sections, SplitSections(text, model));
  SOM_ASSIGN_OR_RETURN(model.schema.features, ReadFeatureNames(sections));
  SOM_ASSIGN_OR_RETURN(const std::vector<double> values, ReadCellValues(sections, stop));
  SOM_ASSIGN_OR_RETURN(const std::vector<double> means,
                       ComputeFeatureMeans(sections, values, model.schema.features));
  // Centering on the means preserves float precision when values have a large offset. Only files
  // with "#somd" lines can use the cosine metric, and those specify their own centers.
  model.scaler = Scaler::MakeUnscaled(
      sections.has_extensions ? std::vector<double>(sections.feature_count) : means);
  SOM_RETURN_IF_ERROR(ReadSettings(sections, model));
  SOM_RETURN_IF_ERROR(ReadLogTransforms(sections, model));
  SOM_RETURN_IF_ERROR(CheckNotCancelled(stop));
  SOM_RETURN_IF_ERROR(ScaleCells(sections, values, means, model));
  SOM_ASSIGN_OR_RETURN(model.labels, ReadLabels(sections, model));

  model.hits.resize(model.grid.cell_count());
  model.cell_errors.resize(model.grid.cell_count());
  model.training.config.initialization = Initialization::kInitialCodebook;
  model.training.config.sigma = {.start = 0.5, .end = 0.5};
  // Stored in model files, and recalibration matches on its prefix.
  model.training.warnings = {
      "a code book holds no hits or calibration, so only a recalibrated version can score rows"};
  if (const auto missing_count =
          std::ranges::count_if(values, [](double v) { return std::isnan(v); })) {
    model.training.warnings.push_back(
        std::format("imputed {} marked \"x\" from neighbouring cells",
                    FormatCountWithNoun(missing_count, "missing value")));
  }
  return model;
}

}  // namespace som
