#include "client/table/npy_table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <format>
#include <limits>
#include <ranges>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "client/table/npy_header.h"
#include "core/util/status.h"

namespace som::client {
namespace {

// Column-major arrays are read in blocks of this size, to keep each read large.
constexpr std::size_t kBlockBytes = std::size_t{16} << 20;

struct Shape {
  std::uint64_t row_count = 0;
  std::uint64_t column_count = 0;
};

template <typename T>
std::span<char> AsWritableBytes(std::vector<T>& items) {
  return {reinterpret_cast<char*>(items.data()), items.size() * sizeof(T)};
}

absl::Status MakeTruncatedArrayError(std::uint64_t complete_row_count, std::uint64_t row_count) {
  return InvalidArgumentErrorf("file is truncated: it has data for {} of {} rows",
                               complete_row_count, row_count);
}

absl::Status MakeTrailingDataError() {
  return InvalidArgumentErrorf("file has more data than its .npy header describes");
}

std::vector<Column> MakeDefaultColumns(std::size_t column_count) {
  std::vector<Column> columns(column_count);
  for (std::size_t i = 0; i < column_count; ++i) columns[i].name = MakeDefaultColumnName(i);
  return columns;
}

// An array of `Item`. Values are returned as float if that is exact, and as double otherwise.
template <typename Item>
class NpyTable final : public Table {
 public:
  NpyTable(BufferedReader reader, const NpyHeader& header, Shape shape)
      : Table(MakeDefaultColumns(shape.column_count), /*has_header=*/false, {}),
        reader_(std::move(reader)),
        shape_(shape),
        needs_byte_swap_(header.needs_byte_swap),
        is_column_major_(header.fortran_order) {}

  absl::Status ReadBatch(const ColumnSelection& selection, std::size_t max_rows,
                         TableBatch& batch) override {
    // Reuses the previous batch's buffer, which avoids zero-filling and page faults.
    Values values;
    if (auto* previous_values = std::get_if<Values>(&batch.values)) {
      values = std::move(*previous_values);
    }
    const std::size_t block_row_count =
        std::max(kBlockBytes / (shape_.column_count * sizeof(Item)), 1UZ);
    batch = {.row_count = std::min({max_rows, block_row_count, shape_.row_count - next_row_})};

    if constexpr (std::is_same_v<Item, Value>) {
      if (!is_column_major_ && IsIdentitySelection(selection)) {
        SOM_RETURN_IF_ERROR(ReadRows(batch.row_count, values));
        return FinishBatch(std::move(values), batch);
      }
    }
    if (batch.row_count > 0 && next_row_ == block_end_) {
      SOM_RETURN_IF_ERROR(LoadBlock(is_column_major_ ? block_row_count : batch.row_count));
    }
    batch.row_count = std::min(batch.row_count, block_end_ - next_row_);
    values.resize(batch.row_count * selection.features.size());
    for (auto value = values.begin();
         const std::size_t row : std::views::iota(0UZ, batch.row_count)) {
      for (const std::size_t column : selection.features) *value++ = GetValue(row, column);
      if (selection.weight) batch.weights.push_back(GetValue(row, *selection.weight));
      if (selection.label) batch.labels.push_back(FormatValue(row, *selection.label));
      for (const std::size_t column : selection.passthrough) {
        batch.passthrough_fields.push_back(FormatValue(row, column));
      }
    }
    return FinishBatch(std::move(values), batch);
  }

 private:
  using Value = std::conditional_t<sizeof(Item) <= 2 || std::is_same_v<Item, float>, float, double>;
  using Values = std::vector<Value>;

  bool IsIdentitySelection(const ColumnSelection& selection) const {
    return !selection.weight && !selection.label && selection.passthrough.empty() &&
           std::ranges::equal(selection.features, std::views::iota(0UZ, shape_.column_count));
  }

  absl::Status FinishBatch(Values values, TableBatch& batch) {
    batch.values = std::move(values);
    next_row_ += batch.row_count;
    if (batch.row_count > 0 || is_column_major_) return absl::OkStatus();
    SOM_RETURN_IF_ERROR(reader_.EnsureBuffered(1));
    return reader_.buffered_data().empty() ? absl::OkStatus() : MakeTrailingDataError();
  }

  absl::Status ReadRows(std::size_t row_count, std::vector<Item>& items) {
    items.resize(row_count * shape_.column_count);
    SOM_ASSIGN_OR_RETURN(const std::size_t bytes_read, reader_.ReadBytes(AsWritableBytes(items)));
    if (bytes_read < AsWritableBytes(items).size()) {
      return MakeTruncatedArrayError(next_row_ + bytes_read / sizeof(Item) / shape_.column_count,
                                     shape_.row_count);
    }
    FixByteOrder(items);
    return absl::OkStatus();
  }

  absl::Status LoadBlock(std::size_t max_rows) {
    const std::size_t row_count = std::min(max_rows, shape_.row_count - next_row_);
    block_start_ = next_row_;
    block_end_ = next_row_ + row_count;
    if (!is_column_major_) return ReadRows(row_count, block_);
    block_.resize(row_count * shape_.column_count);
    const std::size_t column_bytes = row_count * sizeof(Item);
    for (std::size_t column = 0; column < shape_.column_count; ++column) {
      SOM_RETURN_IF_ERROR(
          reader_.PeekBytes((column * shape_.row_count + next_row_) * sizeof(Item),
                            AsWritableBytes(block_).subspan(column * column_bytes, column_bytes)));
    }
    FixByteOrder(block_);
    return absl::OkStatus();
  }

  void FixByteOrder(std::vector<Item>& items) const {
    if (!needs_byte_swap_) return;
    for (const auto item : AsWritableBytes(items) | std::views::chunk(sizeof(Item))) {
      std::ranges::reverse(item);
    }
  }

  // `row` is relative to the start of the current batch.
  Item GetItem(std::size_t row, std::size_t column) const {
    row += next_row_ - block_start_;
    return block_[is_column_major_ ? column * (block_end_ - block_start_) + row
                                   : row * shape_.column_count + column];
  }

  Value GetValue(std::size_t row, std::size_t column) const {
    return static_cast<Value>(GetItem(row, column));
  }

  std::string FormatValue(std::size_t row, std::size_t column) const {
    if constexpr (std::is_integral_v<Item>) return std::to_string(GetItem(row, column));
    const Value value = GetValue(row, column);
    if (std::isnan(value)) return "";
    const bool is_integer = value == std::trunc(value) && std::abs(value) < 1e15;
    return is_integer ? std::format("{:.0f}", value) : std::format("{}", value);
  }

  BufferedReader reader_;
  Shape shape_;
  bool needs_byte_swap_;
  bool is_column_major_;
  std::uint64_t next_row_ = 0;
  std::uint64_t block_start_ = 0;
  std::uint64_t block_end_ = 0;
  std::vector<Item> block_;
};

// IEEE half precision.
struct Float16 {
  std::uint16_t bits;

  explicit operator float() const {
    const int exponent = bits >> 10U & 0x1FU;
    const auto fraction = static_cast<float>(bits & 0x3FFU);
    float magnitude =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(fraction + 1024, exponent - 25);
    if (exponent == 0x1F) magnitude = fraction == 0 ? INFINITY : NAN;
    return bits >> 15U != 0 ? -magnitude : magnitude;
  }
};

absl::StatusOr<Shape> GetTableShape(const NpyHeader& header, const TableReadOptions& options) {
  const auto& lengths = header.shape;
  if (lengths.empty() || lengths.size() > 2) {
    return InvalidArgumentErrorf("array has {} dimensions; reshape it to (rows, features)",
                                 lengths.size());
  }
  Shape shape{.row_count = lengths[0], .column_count = lengths.size() == 2 ? lengths[1] : 1};
  if (lengths.size() == 1 && shape.row_count > 0 &&
      shape.row_count == options.model_features.size()) {
    std::swap(shape.row_count, shape.column_count);
  }
  if (shape.column_count == 0 || shape.column_count > kMaxColumns) {
    return InvalidArgumentErrorf("array has {} columns, expected 1 to {}", shape.column_count,
                                 kMaxColumns);
  }
  return shape;
}

template <typename Item>
absl::StatusOr<std::unique_ptr<Table>> OpenTypedNpyTable(BufferedReader reader,
                                                         const NpyHeader& header, Shape shape) {
  if (header.fortran_order) SOM_RETURN_IF_ERROR(reader.MakeSeekable());
  if (const auto remaining_bytes = reader.GetRemainingBytes()) {
    const std::uint64_t row_bytes = shape.column_count * sizeof(Item);
    if (*remaining_bytes / row_bytes < shape.row_count) {
      return MakeTruncatedArrayError(*remaining_bytes / row_bytes, shape.row_count);
    }
    if (*remaining_bytes > shape.row_count * row_bytes) return MakeTrailingDataError();
  }
  return std::make_unique<NpyTable<Item>>(std::move(reader), header, shape);
}

struct Dtype {
  std::string_view name;
  absl::StatusOr<std::unique_ptr<Table>> (*open)(BufferedReader, const NpyHeader&, Shape);
};

constexpr std::array<Dtype, 12> kDtypes = {{
    {"b1", OpenTypedNpyTable<std::uint8_t>},
    {"u1", OpenTypedNpyTable<std::uint8_t>},
    {"i1", OpenTypedNpyTable<std::int8_t>},
    {"u2", OpenTypedNpyTable<std::uint16_t>},
    {"i2", OpenTypedNpyTable<std::int16_t>},
    {"f2", OpenTypedNpyTable<Float16>},
    {"u4", OpenTypedNpyTable<std::uint32_t>},
    {"i4", OpenTypedNpyTable<std::int32_t>},
    {"f4", OpenTypedNpyTable<float>},
    {"u8", OpenTypedNpyTable<std::uint64_t>},
    {"i8", OpenTypedNpyTable<std::int64_t>},
    {"f8", OpenTypedNpyTable<double>},
}};

}  // namespace

absl::StatusOr<std::unique_ptr<Table>> OpenNpyTable(BufferedReader reader,
                                                    const TableReadOptions& options) {
  SOM_ASSIGN_OR_RETURN(const NpyHeader header, ReadNpyHeader(reader));
  SOM_ASSIGN_OR_RETURN(const Shape shape, GetTableShape(header, options));
  const std::string name = std::format("{}{}", header.dtype_kind, header.item_bytes);
  const auto* dtype = std::ranges::find(kDtypes, name, &Dtype::name);
  if (dtype == kDtypes.end()) {
    return InvalidArgumentErrorf("dtype {} is not supported; convert the array with astype(float)",
                                 name);
  }
  return dtype->open(std::move(reader), header, shape);
}

}  // namespace som::client
