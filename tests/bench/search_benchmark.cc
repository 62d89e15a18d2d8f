// Benchmarks bulk BMU searches, and measures the peak FLOP rate of one CPU core.
//
//   search_benchmark ROWS.npy CELLS.npy [--threads N]      prints one JSON object

#include <tbb/global_control.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <print>
#include <ranges>
#include <span>
#include <string>

#include "client/table/table.h"
#include "core/base/parallel.h"
#include "core/search/index.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tests/bench/search_benchmark.cc"
#include <hwy/foreach_target.h>  // Must come before highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace som::HWY_NAMESPACE {
namespace {

// Runs independent chains of multiply-adds in registers. Returns the FLOP count.
double RunMultiplyAddLoop(float seed, volatile float* sink) {
  namespace hn = hwy::HWY_NAMESPACE;
  constexpr hn::ScalableTag<float> kFloatTag;
  constexpr int kIterationCount = 5'000'000;
  std::array<hn::Vec<decltype(kFloatTag)>, 12> chains;
  for (std::size_t i = 0; i < chains.size(); ++i) chains[i] = hn::Iota(kFloatTag, seed * i);
  const auto half = hn::Set(kFloatTag, seed / 2);
  for (int iteration = 0; iteration < kIterationCount; ++iteration) {
    HWY_UNROLL(12) for (auto& chain : chains) chain = hn::MulAdd(chain, half, half);
  }
  for (const auto& chain : chains) *sink = hn::GetLane(hn::SumOfLanes(kFloatTag, chain));
  return 2.0 * kIterationCount * static_cast<double>(chains.size() * hn::Lanes(kFloatTag));
}

}  // namespace
}  // namespace som::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace som {
namespace {

HWY_EXPORT(RunMultiplyAddLoop);

Matrix ReadFloatMatrix(const std::string& path) {
  const auto table = client::Table::Open(path).value();
  const std::size_t width = table->columns().size();
  const client::ColumnSelection all_columns{
      .features = {std::from_range, std::views::iota(0UZ, width)}};
  std::vector<float> values;
  for (client::TableBatch batch;
       table->ReadBatch(all_columns, 4096, batch).ok() && batch.row_count > 0;) {
    values.append_range(std::get<std::vector<float>>(batch.values));
  }
  return {width, values};
}

// Returns the minimum of three runs, matching how the baseline is timed.
template <typename Function>
double MeasureSeconds(const Function& function) {
  double min_seconds = HUGE_VAL;
  for (int run = 0; run < 3; ++run) {
    const auto start = std::chrono::steady_clock::now();
    function();
    min_seconds =
        std::min(min_seconds,
                 std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }
  return min_seconds;
}

double MeasureSearchSeconds(const Index& index, const Matrix& rows) {
  return MeasureSeconds([&] { index.Search(rows); });
}

// Builds the index as a trained model does, from the quantization error. Assumes a square map.
Index BuildTunedIndex(const Matrix& rows, const Matrix& cells, Metric metric) {
  const std::vector<float> distances = Index(cells, metric).Search(rows).distances;
  const double sum = std::accumulate(distances.begin(), distances.end(), 0.0);
  const auto map_width = static_cast<std::size_t>(std::lround(std::sqrt(cells.row_count())));
  return {cells, map_width, metric, sum / static_cast<double>(distances.size())};
}

Matrix NormalizeRows(Matrix rows) {
  for (std::size_t row = 0; row < rows.row_count(); ++row) NormalizeVector(rows[row]);
  return rows;
}

void RunBenchmarks(Matrix rows, const Matrix& cells) {
  volatile float sink = 1;
  double flop_count = 0;
  const double loop_seconds =
      MeasureSeconds([&] { flop_count = HWY_DYNAMIC_DISPATCH(RunMultiplyAddLoop)(1, &sink); });
  const Index index = BuildTunedIndex(rows, cells, Metric::kEuclidean);
  std::print(R"({{"isa": "{}", "peak_gflops": {}, "axes": {}, "euclidean": {})",
             GetInstructionSetName(), flop_count / loop_seconds / 1e9,
             index.pruning_config().axis_count, MeasureSearchSeconds(index, rows));
  std::print(R"(, "unpruned": {}, "manhattan": {})",
             MeasureSearchSeconds(Index(cells, Metric::kEuclidean), rows),
             MeasureSearchSeconds(Index(cells, Metric::kManhattan), rows));

  const Matrix unit_cells = NormalizeRows(cells);
  const Index cosine_index = BuildTunedIndex(NormalizeRows(rows), unit_cells, Metric::kCosine);
  std::print(R"(, "cosine": {})", MeasureSearchSeconds(cosine_index, NormalizeRows(rows)));
  for (std::size_t row = 0; row < rows.row_count(); ++row) rows[row][row % rows.width()] = NAN;
  std::println(R"(, "missing": {}, "cosine_missing": {}}})", MeasureSearchSeconds(index, rows),
               MeasureSearchSeconds(cosine_index, NormalizeRows(rows)));
}

}  // namespace
}  // namespace som

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv, argv + argc);
  if (argc != 3 && argc != 5) {
    std::println(stderr, "usage: search_benchmark ROWS.npy CELLS.npy [--threads N]");
    return 2;
  }
  if (const char* isa = std::getenv("SOMD_MAX_ISA"); isa != nullptr && std::string(isa) == "avx2") {
    som::DisableAvx512();
  }
  const tbb::global_control thread_limit(tbb::global_control::max_allowed_parallelism,
                                         argc == 5 ? std::stoul(arguments[4]) : 1);
  som::RunBenchmarks(som::ReadFloatMatrix(arguments[1]), som::ReadFloatMatrix(arguments[2]));
}
#endif
