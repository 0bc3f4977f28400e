#include "data/narrow_product.hpp"

#include <algorithm>

#include "data/row_blocks.hpp"
#include "kernels/pack.hpp"
#include "kernels/strided_loader.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

constexpr Index kMaxNarrowWidth = kSimdWidth >= 8 ? 6 : 5;

// The operands and the output for one block of columns.
struct NarrowOperands {
  const double* center;
  const double* weights;
  Index weight_stride;
  double* sums;  // One column per product, padded to whole vectors.
  Index sum_stride;
  bool should_prefetch;
};

template <class Scalar, Index Width, bool IsStrided = false>
void multiply_row_major(const ColumnBlock& block, RowSet rows, const NarrowOperands operands) {
  constexpr Index kRows = Width == 1 ? kSimdWidth : ceil_div(kSimdWidth, 2);
  const Index vectorized_count = block.cols / kSimdWidth * kSimdWidth;
  const TailMask tail_mask(block.cols - vectorized_count);
  const Index stride = IsStrided ? block.col_stride / Index{sizeof(Scalar)} : 1;
  const Index prefetch_rows = std::max(kRows, 4096 / (block.cols * Index{sizeof(Scalar)}));
  const auto load_vector = [&](const Scalar* source) ANCHORPCA_INLINE_LAMBDA {
    return IsStrided ? StridedLoader{stride}.load(source) : SimdVector::load(source);
  };
  const auto load_tail = [&](const Scalar* source) ANCHORPCA_INLINE_LAMBDA {
    return IsStrided ? StridedLoader{stride}.load_first(source, block.cols - vectorized_count)
                     : tail_mask.load(source);
  };
  for (Index row = 0; row < rows.count; row += kRows) {
    std::array<std::array<SimdVector, kRows>, Width> partial_sums;
    std::array<const Scalar*, kRows> inputs;
    unroll<kRows>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
      unroll<Width>([&](Index w)
                        ANCHORPCA_INLINE_LAMBDA { partial_sums[w][i] = SimdVector::broadcast(0); });
      const Index row_index = rows.start + std::min(row + i, rows.count - 1);
      inputs[i] = reinterpret_cast<const Scalar*>(block.data + (row_index * block.row_stride));
    });
    const auto add_products = [&](Index col, auto mask,
                                  const auto& load_row) ANCHORPCA_INLINE_LAMBDA {
      const SimdVector shift = mask.load(operands.center + col);
      std::array<SimdVector, kRows> values;
      unroll<kRows>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
        values[i] = load_row(inputs[i] + (col * stride)) - shift;
      });
      unroll<Width>([&](Index w) ANCHORPCA_INLINE_LAMBDA {
        const SimdVector weight = mask.load(operands.weights + (w * operands.weight_stride) + col);
        unroll<kRows>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
          partial_sums[w][i] = fma(values[i], weight, partial_sums[w][i]);
        });
      });
    };
    // The hardware prefetcher does not follow several short rows at once.
    const std::byte* next = block.data + ((rows.start + row + prefetch_rows) * block.row_stride);
    const Index step_bytes =
        kRows * kSimdWidth * std::min<Index>(stride, 2) * Index{sizeof(Scalar)};
    for (Index col = 0; col < vectorized_count; col += kSimdWidth, next += step_bytes) {
      if (operands.should_prefetch) {
        for (Index offset = 0; offset < step_bytes; offset += kCacheLine) prefetch(next + offset);
      }
      add_products(col, FullMask(), load_vector);
    }
    if (vectorized_count < block.cols) add_products(vectorized_count, tail_mask, load_tail);
    if constexpr (Width == 1) {
      transpose(partial_sums[0]);
      SimdVector total = SimdVector::load(operands.sums + row);
      unroll<kRows>([&](Index i) ANCHORPCA_INLINE_LAMBDA { total = total + partial_sums[0][i]; });
      total.store(operands.sums + row);
    } else {
      unroll<Width * kRows>([&](Index i) ANCHORPCA_INLINE_LAMBDA {
        operands.sums[(i / kRows * operands.sum_stride) + row + (i % kRows)] +=
            sum(partial_sums[i / kRows][i % kRows]);
      });
    }
  }
}

template <class Scalar, Index Width>
void multiply_column_major(const ColumnBlock& block, RowSet rows, const NarrowOperands operands) {
  const Index vectorized_count = rows.count / kSimdWidth * kSimdWidth;
  for (Index col = 0; col < block.cols; ++col) {
    const Scalar* const inputs =
        reinterpret_cast<const Scalar*>(block.data + (col * block.col_stride)) + rows.start;
    const SimdVector shift = SimdVector::broadcast(operands.center[col]);
    std::array<SimdVector, Width> weights;
    unroll<Width>([&](Index w) ANCHORPCA_INLINE_LAMBDA {
      weights[w] = SimdVector::broadcast(operands.weights[(w * operands.weight_stride) + col]);
    });
    const auto add_products = [&](Index row, auto mask) ANCHORPCA_INLINE_LAMBDA {
      prefetch(inputs + rows.count + row);
      const SimdVector values = mask.load(inputs + row) - shift;
      unroll<Width>([&](Index w) ANCHORPCA_INLINE_LAMBDA {
        double* const address = operands.sums + (w * operands.sum_stride) + row;
        fma(values, weights[w], SimdVector::load(address)).store(address);
      });
    };
    for (Index row = 0; row < vectorized_count; row += kSimdWidth) add_products(row, FullMask());
    if (vectorized_count < rows.count)
      add_products(vectorized_count, TailMask(rows.count - vectorized_count));
  }
}

using NarrowKernel = void (*)(const ColumnBlock&, RowSet, NarrowOperands);

template <class Scalar>
NarrowKernel select_typed_kernel(const ColumnBlock& block, Index width) {
  NarrowKernel kernel = nullptr;
  dispatch_constant<kMaxNarrowWidth>(width, [&]<Index Width>() {
    if constexpr (Width == 1) {
      if (block.col_stride % Index{sizeof(Scalar)} == 0)
        kernel = multiply_row_major<Scalar, Width, true>;
    }
    if (block.col_stride == sizeof(Scalar)) kernel = multiply_row_major<Scalar, Width>;
    if (block.row_stride == sizeof(Scalar)) kernel = multiply_column_major<Scalar, Width>;
  });
  return kernel;
}

NarrowKernel select_narrow_kernel(const ColumnBlock& block, Index width) {
  if (block.type == ValueType::kFloat32) return select_typed_kernel<float>(block, width);
  return block.type == ValueType::kFloat64 ? select_typed_kernel<double>(block, width) : nullptr;
}

}  // namespace

template <class Result>
bool multiply_narrow(const Table& table, ConstVectorRef center, ConstMatrixRef weights,
                     Result* results) {
  const Index width = weights.cols();
  // For short rows, the horizontal sums would cost more than the products.
  const bool has_short_rows =
      table.cols < 8 * kSimdWidth &&
      std::ranges::any_of(
          table.blocks,
          [](const ColumnBlock& block) { return block.row_stride != get_value_size(block); });
  if (width == 0 || width > kMaxNarrowWidth || (width > 1 && has_short_rows)) return false;
  if (!std::ranges::all_of(table.blocks, [&](const ColumnBlock& block) {
        return select_narrow_kernel(block, width);
      }))
    return false;
  const bool should_prefetch =
      multiply_as_double(table.rows, table.cols) > kMinProjectionPrefetchValues;
  for_each_row_range(table, to_double(10 + (2 * width)), [&](RowSet range) {
    alignas(kCacheLine) std::array<double, 2048> buffer;
    // multiply_column_major prefetches the next row block, which must fit the L2 cache.
    const Index cached_rows = std::max<Index>(128, 49152 / table.cols);
    const Index block_rows =
        std::min(std::ssize(buffer) / width, cached_rows) / kSimdWidth * kSimdWidth;
    for (Index first = 0; first < range.count; first += block_rows) {
      const RowSet rows = range.slice(first, block_rows);
      Eigen::Map<Matrix> sums(buffer.data(), round_up(rows.count, kSimdWidth), width);
      sums.setZero();
      for (Index col = 0; const ColumnBlock& block : table.blocks) {
        select_narrow_kernel(block, width)(
            block, rows,
            {center.data() + col, weights.data() + col, weights.outerStride(), sums.data(),
             sums.rows(), should_prefetch});
        col += block.cols;
      }
      // NaN and infinity propagate to the sums, even with a zero weight.
      if (!(sums.cwiseAbs().sum() <= kMaxAbsValue)) check_values(table, rows);
      Result* const out = results + (rows.start * width);
      if (width == 1) {
        Eigen::Map<Eigen::VectorX<Result>>(out, rows.count) =
            sums.col(0).head(rows.count).cast<Result>();
      } else {
        Eigen::Map<Eigen::MatrixX<Result>>(out, width, rows.count) =
            sums.topRows(rows.count).transpose().cast<Result>();
      }
    }
  });
  return true;
}

template bool multiply_narrow(const Table&, ConstVectorRef, ConstMatrixRef, float*);
template bool multiply_narrow(const Table&, ConstVectorRef, ConstMatrixRef, double*);

}  // namespace anchorpca
