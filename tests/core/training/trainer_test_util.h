#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>

#include "core/dataset/training_options.h"
#include "tests/core/test_models.h"
#include "tests/core/test_table.h"

namespace som {

// A small table, initial cells and training options, all generated randomly from `seed`.
struct RandomTrainingCase {
  RandomTrainingCase(std::uint64_t seed, Algorithm algorithm) {
    std::mt19937_64 engine(seed);
    const std::uint32_t width = 1 + engine() % 6;
    const std::uint32_t height = 2 + 2 * (engine() % 2);
    const std::size_t feature_count = std::array{4, 9, 20}[engine() % 3];
    rows = AddMissingValues(MakeRandomTable(seed, 40, feature_count), engine() % 3 == 0 ? 0.1 : 0);
    cells = MakeRandomTable(seed + 1000, std::size_t{width} * height, feature_count);
    options = MakeOptionsWithCodebook(cells, 3);
    options.width = width;
    options.lattice = static_cast<Lattice>(engine() % 2);
    options.wrap_x = engine() % 3 == 0;
    options.wrap_y = engine() % 3 == 0;
    options.algorithm = algorithm;
    options.metric = static_cast<Metric>(engine() % 3);
    options.neighbourhood = static_cast<NeighbourhoodShape>(engine() % 3);
    options.sigma = {.start = 1.3, .end = 0.7, .decay = static_cast<Decay>(engine() % 4)};
    options.learning_rate.decay = static_cast<Decay>(engine() % 4);
    options.row_order = RowOrder::kSequential;
  }

  Table rows;
  Table cells;
  TrainingOptions options;
};

}  // namespace som
