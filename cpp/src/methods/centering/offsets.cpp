#include "methods/centering/offsets.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "data/row_blocks.hpp"
#include "kernels/simd.hpp"

namespace anchorpca {
namespace {

constexpr double kOffsetFlopsPerValue = 16;

// Consecutive rows of contiguous values.
template <class Scalar>
struct ContiguousRows {
  const Scalar* data;
  Index stride;
  RowSet rows;
};

// Returns the sum of the magnitudes of the input, which is NaN if any value is.
template <class Input, class Output>
double subtract_row_offsets(ContiguousRows<Input> block, const Index* groups,
                            ConstMatrixRef offsets, Output* results) {
  const Index width = offsets.rows() / 2;
  const Index vectorized_width = width / kSimdWidth * kSimdWidth;
  const TailMask tail_mask(width - vectorized_width);
  SimdVector total = SimdVector::broadcast(0);
  for (Index i = 0; i < block.rows.count; ++i) {
    const Input* const input = block.data + (i * block.stride);
    const double* const offset = offsets.col(groups[i]).data();
    Output* const output = results + ((block.rows.start + i) * width);
    SimdVector magnitude = SimdVector::broadcast(0);
    const auto subtract_vector = [&](Index j, const auto& mask) {
      const SimdVector values = mask.load(input + j);
      magnitude = magnitude + abs(values);
      mask.store((values - mask.load(offset + j)) + mask.load(offset + width + j), output + j);
    };
    for (Index j = 0; j < vectorized_width; j += kSimdWidth) subtract_vector(j, FullMask{});
    if (vectorized_width < width) subtract_vector(vectorized_width, tail_mask);
    total = total + magnitude;
  }
  return sum(total);
}

std::vector<Index> get_row_groups(const GroupedRows& data, RowSet rows) {
  std::vector<Index> groups(rows.count);
  if (!data.is_coded()) return groups;
  data.codes.visit([&](const auto* codes) {
    for (Index i = 0; i < rows.count; ++i) groups[i] = data.group_of_code[codes[rows.start + i]];
  });
  return groups;
}

template <class Scalar>
bool has_contiguous_rows_of(const Table& table) {
  if (table.sparse != nullptr || table.blocks.size() != 1) return false;
  constexpr Index kSize = sizeof(Scalar);
  const ColumnBlock& block = table.blocks[0];
  return block.type == (kSize == 4 ? ValueType::kFloat32 : ValueType::kFloat64) &&
         block.col_stride == kSize && block.row_stride % kSize == 0;
}

template <class Scalar>
void check_finite_results(const Scalar* results, RowSet rows, Index width) {
  for (Index i = rows.start * width; i < (rows.start + rows.count) * width; ++i) {
    if (std::isfinite(results[i])) continue;
    throw InputFault("overflows float32 after the shift; convert it to float64",
                     {.row = i / width, .column = i % width});
  }
}

}  // namespace

template <class Scalar>
void subtract_group_offsets(const GroupedRows& data, ConstMatrixRef offsets, Scalar* results) {
  const Table& table = data.tables[0];
  if (table.rows == 0 || table.cols == 0) return;
  const double max_magnitude = std::min(
      kMaxAbsValue, std::numeric_limits<Scalar>::max() - (2 * offsets.cwiseAbs().maxCoeff()));
  for_each_row_range(table, kOffsetFlopsPerValue, [&](RowSet range) {
    const std::vector<Index> groups = get_row_groups(data, range);
    double magnitude = 0;
    if (has_contiguous_rows_of<Scalar>(table)) {
      const Index stride = table.blocks[0].row_stride / Index{sizeof(Scalar)};
      const auto* const values = reinterpret_cast<const Scalar*>(table.blocks[0].data);
      magnitude = subtract_row_offsets<Scalar>({values + (range.start * stride), stride, range},
                                               groups.data(), offsets, results);
    } else {
      visit_blocks(table, range, Vector(), [&](Index first, const MatrixRef& block) {
        magnitude += subtract_row_offsets<double>(
            {block.data(), block.outerStride(), range.slice(first, block.cols())},
            groups.data() + first, offsets, results);
      });
    }
    if (magnitude <= max_magnitude) return;
    check_values(table, range);
    check_finite_results(results, range, table.cols);
  });
}

template void subtract_group_offsets(const GroupedRows&, ConstMatrixRef, float*);
template void subtract_group_offsets(const GroupedRows&, ConstMatrixRef, double*);

}  // namespace anchorpca
