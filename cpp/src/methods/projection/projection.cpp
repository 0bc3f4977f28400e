#include "anchorpca/projection.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "data/narrow_product.hpp"
#include "data/row_blocks.hpp"
#include "kernels/gemm_kernel.hpp"
#include "kernels/product.hpp"
#include "methods/projection/sparse_projection.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {
namespace {

// Narrower products are limited by memory, and some layouts have a float64 kernel for them.
constexpr Index kMinSingleProjectionWidth = 7;
constexpr float kMinSingleProductMagnitude = 1e-20F;

// The weights as the operand A of many products, packed once.
template <class Scalar>
class PackedWeights {
 public:
  explicit PackedWeights(const Table& weights) : k_(weights.rows), buffer_(k_, weights.cols) {
    pack_rows(weights, {0, k_}, buffer_.get_panel(), nullptr);
  }

  // result = weights' * B, where B is column-major with `leading_dimension`.
  void multiply(const Scalar* b, Index leading_dimension, OutputBlock<Scalar> result,
                PrefetchQueue* prefetch_queue) const {
    const BasicPanel<Scalar>& a = buffer_.get_panel();
    // Splitting a few more than kMC rows would leave a narrow, load-bound block.
    const Index mc = result.rows() < 2 * kMC ? result.rows() : kMC;
    for (Index first = 0; first < k_; first += kGemmKC) {
      for (Index row = 0; row < result.rows(); row += mc) {
        run_gemm_macrokernel<Scalar, Scalar>(
            result.middleRows(row, std::min(mc, result.rows() - row)),
            {a.get_address(first, row), a.micropanel_stride, std::min(kGemmKC, k_ - first)},
            {.data = b + first, .row_stride = 1, .col_stride = leading_dimension},
            {.is_beta_zero = first == 0, .prefetch_queue = prefetch_queue});
      }
    }
  }

 private:
  Index k_;
  PanelBuffer<Scalar> buffer_;
};

// Adds `offset`, which is padded to whole vectors, to each of `count` padded rows and stores them.
template <class Scalar, class Output>
void write_rows(const Scalar* values, Index stride, Index count, Index width, const double* offset,
                Output* output) {
  const Index vectorized_width = width / kSimdWidth * kSimdWidth;
  const TailMask tail_mask(width - vectorized_width);
  for (; count > 0; --count, values += stride, output += width) {
    Index i = 0;
    for (; i < vectorized_width; i += kSimdWidth)
      (SimdVector::load(values + i) + SimdVector::load(offset + i)).store(output + i);
    if (i < width)
      tail_mask.store(tail_mask.load(values + i) + SimdVector::load(offset + i), output + i);
  }
}

// The map from a row x to (x - center) * weights + offset.
struct AffineMap {
  ConstVectorRef center;  // May be empty.
  Table weights;
  Vector offset;  // Padded to whole vectors.
};

// Blocks fit the L1 cache, unless more rows must amortize loading the weights or starting each
// column.
template <class Scalar>
Index select_projection_block_rows(const Table& table, Index width) {
  const ColumnBlock& block = table.blocks[0];
  const bool has_low_overhead = table.cols * width <= kMaxCachedWeightCount &&
                                std::abs(block.col_stride) < std::abs(block.row_stride);
  return round_up(std::clamp<Index>(kProjectionBlockBytes / Index{sizeof(Scalar)} /
                                        std::max(table.cols, 2 * width),
                                    has_low_overhead ? 1 : kMinProjectionBlockRows, 512),
                  8);
}

// Centers contiguous rows of Scalar, which represents the center exactly, without validating them.
template <class Scalar>
class ContiguousCentering {
 public:
  explicit ContiguousCentering(ConstVectorRef center) : center_(center.cast<Scalar>()) {}

  static bool supports(const Table& table) {
    const ColumnBlock& block = table.blocks[0];
    const ValueType type =
        std::is_same_v<Scalar, float> ? ValueType::kFloat32 : ValueType::kFloat64;
    return table.blocks.size() == 1 && table.cols >= kSimdWidthOf<Scalar> && block.type == type &&
           block.col_stride == sizeof(Scalar);
  }

  void pack(const ColumnBlock& block, RowSet rows, Scalar* output, Index stride) const {
    using Simd = BasicSimdVector<Scalar>;
    constexpr Index kWidth = kSimdWidthOf<Scalar>;
    const Scalar* const center = center_.data();
    const Index count = block.cols;
    const std::byte* row = block.data + (rows.start * block.row_stride);
    const Index row_stride = block.row_stride;
    for (Index i = 0; i < rows.count; ++i, output += stride, row += row_stride) {
      const auto* const input = reinterpret_cast<const Scalar*>(row);
      // The last vector overlaps the one before it.
      const auto center_vector = [&](Index j) ANCHORPCA_INLINE_LAMBDA {
        Simd{Eigen::internal::psub(Simd::load(input + j).v, Simd::load(center + j).v)}.store(
            output + j);
      };
      for (Index j = 0; j < count - kWidth; j += kWidth) center_vector(j);
      center_vector(count - kWidth);
    }
  }

 private:
  Eigen::VectorX<Scalar> center_;
};

// Applies `map` to `range` with products in Scalar. Returns false if float32 lacks the range for
// it.
template <class Scalar, class Output>
bool apply_affine_to_range(const Table& table, RowSet range, const AffineMap& map,
                           const PackedWeights<Scalar>& weights, Output* results) {
  constexpr bool kIsSingle = std::is_same_v<Scalar, float>;
  constexpr Index kWidth = kSimdWidthOf<Scalar>;
  const Index width = map.weights.cols;
  const Index block_rows =
      std::min(range.count, select_projection_block_rows<Scalar>(table, width));
  const Index stride = compute_leading_dimension(round_up(table.cols, kWidth));
  Eigen::MatrixX<Scalar> packed(stride, block_rows);
  Eigen::MatrixX<Scalar> product(round_up(width, kWidth), block_rows);
  ColumnShiftStatistics statistics(table.cols);
  if (map.center.size() > 0) statistics.shift() = map.center;
  std::optional<ContiguousCentering<Scalar>> centering;
  // Unvalidated rows need a check of the products, which is cheaper only if those are fewer.
  if (ContiguousCentering<Scalar>::supports(table) && (kIsSingle || width < table.cols))
    centering.emplace(statistics.shift());
  PrefetchQueue queue;
  const bool should_prefetch =
      multiply_as_double(table.rows, table.cols) > kMinProjectionPrefetchValues;
  for (Index first = 0; first < range.count; first += block_rows) {
    const RowSet rows = range.slice(first, block_rows);
    if (!centering) {
      pack_rows<Scalar>(table, rows, {packed.data(), kWidth, stride}, &statistics);
      check_packed_values(table, rows, statistics);
    } else {
      centering->pack(table.blocks[0], rows, packed.data(), stride);
    }
    if (should_prefetch) queue.enqueue_rows(table, range.slice(first + block_rows, block_rows));
    weights.multiply(packed.data(), stride, product.leftCols(rows.count),
                     should_prefetch ? &queue : nullptr);
    // NaN, infinity and overflow propagate to the products, and underflow leaves them tiny.
    const Scalar magnitude =
        !kIsSingle && !centering
            ? 0
            : Eigen::Map<const Eigen::VectorX<Scalar>>(product.data(), product.rows() * rows.count)
                  .cwiseAbs()
                  .sum();
    if constexpr (kIsSingle) {
      if (!std::isfinite(magnitude) || magnitude < kMinSingleProductMagnitude) return false;
    } else if (!(magnitude <= kMaxAbsValue)) {
      check_values(table, rows);
    }
    write_rows(product.data(), product.rows(), rows.count, width, map.offset.data(),
               results + (rows.start * width));
  }
  return !kIsSingle || statistics.are_values_in_float32_range();
}

template <class Weights>
bool are_weights_in_float32_range(const Weights& weights) {
  const Vector row_maxima = weights.cwiseAbs().rowwise().maxCoeff();
  const Vector column_maxima = weights.cwiseAbs().colwise().maxCoeff();
  return std::ranges::all_of(row_maxima, is_in_float32_range) &&
         std::ranges::all_of(column_maxima, is_in_float32_range);
}

// Writes (x - center) * weights + offset for each row x. `center` and `offset` may be empty.
template <class Weights, class Output>
void apply_affine(const Table& table, ConstVectorRef center, const Weights& weights,
                  ConstVectorRef offset, Precision precision, Output* results) {
  const Index width = weights.cols();
  if (width == 0) return check_values(table, {0, table.rows});
  AffineMap map{center, table_of(weights), Vector::Zero(round_up(width, kSimdWidth))};
  if (offset.size() > 0) map.offset.head(width) = offset;
  // Packing the weights would cost more than the product with a few rows.
  if (table.rows < 4 * kSimdWidth || table.cols == 0) {
    return visit_blocks(table, {0, table.rows}, center, [&](Index first, MatrixRef block) {
      const Matrix product = multiply(block.transpose(), weights).transpose();
      write_rows(product.data(), width, product.cols(), width, map.offset.data(),
                 results + (first * width));
    });
  }
  const double flops_per_value =
      to_double(width + 16) + (multiply_as_double(width + 8, 24) / to_double(table.cols));
  const bool is_single = precision == Precision::kSingle ||
                         (precision == Precision::kAuto && width >= kMinSingleProjectionWidth &&
                          has_float32_values(table, table.cols));
  if (is_single && are_weights_in_float32_range(weights)) {
    const PackedWeights<float> packed(map.weights);
    // Float32 rows are centered in float32, and the center's low bits move to the offset.
    const bool has_rounded_center = center.size() > 0 && has_float32_values(table, table.cols);
    const Vector single_center =
        has_rounded_center ? Vector(center.cast<float>().cast<double>()) : Vector(center);
    AffineMap single_map{single_center, map.weights, map.offset};
    if (has_rounded_center) {
      const Vector low_bits = center - single_center;
      single_map.offset.head(width) -= multiply(weights.transpose(), low_bits).col(0);
    }
    return for_each_row_range(table, flops_per_value, [&](RowSet range) {
      if (!apply_affine_to_range(table, range, single_map, packed, results))
        apply_affine_to_range(table, range, map, PackedWeights<double>(map.weights), results);
    });
  }
  const PackedWeights<double> packed(map.weights);
  for_each_row_range(table, flops_per_value, [&](RowSet range) {
    apply_affine_to_range(table, range, map, packed, results);
  });
}

}  // namespace

template <class Scalar>
void project(const Table& rows, const Projection& projection, Scalar* scores, Precision precision) {
  if (rows.sparse != nullptr) return project_sparse<Scalar>(rows, projection, scores);
  const auto& [components, mean, scale] = projection;
  const Matrix scaled =
      scale.size() > 0 ? Matrix(scale.cwiseInverse().asDiagonal() * components) : Matrix();
  const ConstMatrixRef weights = scale.size() > 0 ? ConstMatrixRef(scaled) : components;
  if (!multiply_narrow(rows, mean, weights, scores))
    apply_affine(rows, mean, weights, Vector(), precision, scores);
}

template <class Scalar>
void reconstruct(const Table& scores, const Projection& projection, Scalar* rows,
                 Precision precision) {
  const auto& [components, mean, scale] = projection;
  if (scale.size() == 0)
    return apply_affine(scores, Vector(), components.transpose(), mean, precision, rows);
  const Matrix scaled = scale.asDiagonal() * components;
  const ConstMatrixRef weights = scaled;
  apply_affine(scores, Vector(), weights.transpose(), mean, precision, rows);
}

template void project(const Table&, const Projection&, float*, Precision);
template void project(const Table&, const Projection&, double*, Precision);
template void reconstruct(const Table&, const Projection&, float*, Precision);
template void reconstruct(const Table&, const Projection&, double*, Precision);

Vector reconstruction_errors(const Table& rows, const Projection& projection) {
  if (rows.sparse != nullptr) return compute_sparse_reconstruction_errors(rows, projection);
  const ConstMatrixRef components = projection.components;
  const Vector inverse_scale = projection.scale.cwiseInverse();
  Vector errors(rows.rows);
  visit_blocks_in_parallel(rows, projection.mean, multiply_as_double(2, components.cols() + 16),
                           [&](Index first, MatrixRef block) {
                             if (inverse_scale.size() > 0)
                               block.array().colwise() *= inverse_scale.array();
                             // Subtracting squared norms instead would lose small errors to
                             // cancellation.
                             multiply_add(block, components,
                                          multiply(components.transpose(), block), -1);
                             errors.segment(first, block.cols()) = block.colwise().squaredNorm();
                           });
  return errors;
}

}  // namespace anchorpca
