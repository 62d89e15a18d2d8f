#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "core/clustering/clustering.h"
#include "core/io/som_pak.h"
#include "core/model/model.h"
#include "core/visualization/html_report.h"
#include "core/visualization/view_values.h"
#include "tests/core/test_models.h"
#include "tests/core/test_util.h"

namespace som {
namespace {

constexpr std::string_view kSampleCodText =
    "2 hexa 2 2 bubble\n"
    "# random seed: 123\n"
    "#n height weight\n"
    "1.5 10 pear apple\n"
    "2.5 20\n"
    "\n"
    "3.5 30 apple\n"
    "4.5 4e1 fixed=1,1 pear\n";

TEST(SomPakReaderTest, ParsesGridNamesValuesAndFirstLabels) {
  const Model model = ImportCod(kSampleCodText).value();
  EXPECT_EQ(ValidateModel(model), absl::OkStatus());
  EXPECT_EQ(model.grid, (Grid{.width = 2, .height = 2, .lattice = Lattice::kHex}));
  EXPECT_EQ(model.training.config.neighbourhood, NeighbourhoodShape::kBubble);
  EXPECT_THAT(model.schema.features, ElementsAre("height", "weight"));
  EXPECT_THAT(ComputeComponentPlane(model, 1), ElementsAreNear({10, 20, 30, 40}));
  EXPECT_THAT(model.labels.names, ElementsAre("apple", "pear"));
  EXPECT_THAT(model.labels.majority_labels, ElementsAre(1, kNoLabel, 0, 1));
  EXPECT_THAT(FindTableBmus(model, {.width = 2, .values = {3, 31, 0, 0}}).cells, ElementsAre(2, 0));
}

TEST(SomPakReaderTest, AcceptsBomLineEndingAndCaseVariants) {
  for (const std::string_view text :
       {"1 rect 2 1\n1\n2", "\xEF\xBB\xBF# a map\r\n1 RECT 2 1 Gaussian\r\n1\r\n2\r\n\r\n",
        "1\trect\t2\t1\tbubble\r  +1.0 \r\t2E0\r"}) {
    const Model model = ImportCod(text).value();
    EXPECT_THAT(model.schema.features, ElementsAre("f0"));
    EXPECT_THAT(ComputeComponentPlane(model, 0), ElementsAreNear({1, 2}));
  }
}

TEST(SomPakReaderTest, PreservesPrecisionWithLargeOffset) {
  const Model model = ImportCod("1 rect 2 1\n1000000000\n1000000000.25\n").value();
  EXPECT_THAT(FindTableBmus(model, {.width = 1, .values = {1e9 + 0.2}}).cells, ElementsAre(1));
}

TEST(SomPakReaderTest, AppliesLogTransformBeforeScaling) {
  const Model model = ImportCod(
                          "2 rect 1 1\n#somd centres 1 1\n#somd factors 2 2\n"
                          "#somd log_centres 0 10\n#somd log_scales 0 5\n25 25\n")
                          .value();
  EXPECT_EQ(ValidateModel(model), absl::OkStatus());
  EXPECT_FLOAT_EQ(model.cells[0][0], (25 - 1) * 2);
  EXPECT_FLOAT_EQ(model.cells[0][1], (std::log(1 + 15.0F / 5) - 1) * 2);
}

TEST(SomPakReaderTest, ImputesMissingValueFromNeighboursAndWarns) {
  const Model model = ImportCod("1 rect 4 1\n1\nx\n3\n50\n").value();
  EXPECT_THAT(ComputeComponentPlane(model, 0), ElementsAreNear({1, 2, 3, 50}));
  EXPECT_THAT(model.training.warnings, Contains(HasSubstr("1 missing value")));
}

TEST(SomPakReaderTest, ImportedModelHasNoHitBasedViews) {
  const Model model = ImportCod(kSampleCodText).value();
  EXPECT_THAT(FindClusters(model).status().ToString(), HasSubstr("recalibrate it first"));
  EXPECT_FALSE(ComputeViewValues(model, {.view = View::kHits}).ok());
  EXPECT_THAT(RenderHtmlReport(model, "m").value(),
              AllOf(HasSubstr("U-matrix"), Not(HasSubstr("Quantization error"))));
}

TEST(SomPakReaderTest, ErrorsIncludeLineNumberAndCause) {
  const std::string long_label = "1 rect 1 1\n1 " + std::string(257, 'a');
  for (const auto& [text, message] : std::vector<std::pair<std::string_view, std::string>>{
           {"", "line 1: expected a SOM_PAK header"},
           {"a,b\n1,2\n", "line 1: expected a SOM_PAK header"},
           {"2\n1 2\n", R"(line 1: expected one of "rect", "hexa", got end of line)"},
           {"1 rect 1 1 square\n1\n", R"(line 1: expected one of "gaussian")"},
           {"0 rect 1 1\n", "line 1: feature count must be in [1, 65536]"},
           {"1 rect -1 1\n", "line 1: grid -1x1"},
           {"1 rect 2000000000 2000000000\n", "line 1: grid"},
           {"256 rect 1024 1024\n1\n", "line 2: unexpected end of file after 1 of 1048576"},
           {"1 rect 1 1\n1\n\n2\n", "line 4: too many cells for the 1x1 grid"},
           {"2 rect 1 1\n1\n", "line 2: expected 2 numbers"},
           {"1 rect 1 1\r\n\r\n1,5\r\n", "line 3: expected 1 number with a decimal point"},
           {"1 rect 1 1\nnan\n", R"(got "nan")"},
           {"1 rect 1 1\n+-1\n", R"(got "+-1")"},
           {"1 rect 1 1\nx\n", R"(line 2: no cell has a value for "f0")"},
           {"1 rect 2 1\n1e308\n-1e308\n",
            R"(line 2: the values of "f0" differ from their center by more than)"},
           {"1 rect 1 1\n1 caf\xE9\n", "line 2: expected a name in UTF-8"},
           {long_label, "line 2: expected a name of at most 256 bytes"},
           {"2 rect 1 1\n#n a\n1 2\n", "line 2: expected 2 feature names"},
           {"1 rect 1 1\n#n a b\n1\n", "line 2: expected only 1 feature name"},
           {"1 rect 1 1\n#n\u00a0a\n1\n", "line 2: expected ASCII spaces"},
           {"2 rect 1 1\n#n a a\n1 2\n", R"(line 2: column "a" appears twice)"},
           {"1 rect 1 1\n#somd factors 0\n1\n", "line 2: value must be > 0, got 0"},
           {"1 rect 1 1\n#somd log_scales -1\n1\n",
            R"(line 2: the log scale, center or factor of)"},
           {"1 rect 1 1\n#somd log_scales 1\n#somd factors 1e99\n1\n", R"("f0" is out of range)"},
           {"2 rect 1 1\n#somd log_centres 1\n1 2\n", "line 2: expected a number for each"},
           {"1 rect 1 1\n#somd whitening 1\n1\n", R"(got "whitening")"},
           {"1 hexa 1 1\n#somd wrap y\n1\n", "line 2: grid 1x1"},
           {"1 rect 1 1\n#somd metric cosine\n0\n", "line 3: a cell must not be all zeros"},
       }) {
    EXPECT_THAT(ImportCod(text).status().ToString(), HasSubstr(message));
  }
}

TEST(SomPakReaderTest, CorruptInputYieldsLineErrorOrValidModel) {
  constexpr std::string_view kAlphabet = "0123456789 \n#%x-+e.\xff";
  const std::string log_text = std::string(kSampleCodText) + "#somd log_scales 0 2\n";
  const std::vector valid_texts = {ExportCod(ImportCod(kSampleCodText).value()).text,
                                   ExportCod(ImportCod(log_text).value()).text};
  std::mt19937 random;
  for (int trial = 0; trial < 6000; ++trial) {
    std::string text = valid_texts[trial % 2];
    for (int edit = 0; edit <= trial % 3; ++edit) {
      text.replace(random() % text.size(), random() % 3, random() % 3,
                   kAlphabet[random() % kAlphabet.size()]);
    }
    if (const auto model = ImportCod(text); model.ok()) {
      ASSERT_EQ(ValidateModel(*model), absl::OkStatus()) << text;
    } else {
      ASSERT_THAT(std::string(model.status().message()), StartsWith("line ")) << text;
    }
  }
}

}  // namespace
}  // namespace som
