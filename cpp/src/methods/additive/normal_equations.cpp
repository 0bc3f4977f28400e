#include <algorithm>

#include "anchorpca/detail/errors.hpp"
#include "data/row_blocks.hpp"
#include "kernels/product.hpp"
#include "methods/additive/additive_steps.hpp"
#include "methods/additive/intervals.hpp"
#include "runtime/memory.hpp"

namespace anchorpca::additive {
namespace {

// The sums over one partition of the rows. Only the lower block triangle of B'B is stored.
class PartitionSums {
 public:
  explicit PartitionSums(const Layer& layer)
      : layer_(layer),
        offsets_(layer.offsets()),
        gram_(offsets_.back(), offsets_.back()),
        cross_(compute_leading_dimension(layer.outputs()), offsets_.back()) {}

  void compute(const Table& table, RowSet rows, ConstMatrixRef latents) {
    for (Index j = 0; j < layer_.width(); ++j) get_lower_block(gram_, j).setZero();
    cross_.mutable_view().setZero();
    visit_blocks(table, rows, layer_.mean, compute_block_size(rows.count, table.cols), nullptr,
                 [&](Index first, MatrixRef block) {
                   add_block(block, latents.middleRows(rows.start + first, block.cols()));
                 });
  }

  void add_to(NormalEquations& total, Index curve) {
    const Index size = layer_.bases[curve].size();
    get_lower_block(total.gram, curve) += get_lower_block(gram_, curve);
    total.cross.middleCols(offsets_[curve], size) +=
        cross_.view().block(0, offsets_[curve], layer_.outputs(), size);
  }

 private:
  Eigen::Block<Matrix> get_lower_block(Matrix& gram, Index curve) const {
    const Index first = offsets_[curve];
    return gram.block(first, first, gram.rows() - first, offsets_[curve + 1] - first);
  }

  void add_block(const MatrixRef& block, ConstMatrixRef latents) {
    const Index width = layer_.width();
    values_.resize(block.cols() * width);
    intervals_.resize(block.cols());
    columns_.resize(block.cols() * width);
    for (Index j = 0; j < width; ++j) {
      layer_.bases[j].find_intervals(latents.col(j), intervals_.data());
      for (Index i = 0; i < block.cols(); ++i) {
        const LocalBasis local = layer_.bases[j].evaluate(latents(i, j), intervals_[i]);
        values_[(i * width) + j] = local.values;
        columns_[(i * width) + j] = offsets_[j] + local.first;
      }
    }
    const Index vectors = ceil_div(block.rows(), kSimdWidth);
    for (Index j = 0; j < width; ++j) {
      const Index intervals = layer_.bases[j].intervals();
      groups_.assign(block.cols(), intervals,
                     [&](Index i) { return columns_[(i * width) + j] - offsets_[j]; });
      for (Index interval = 0; interval < intervals; ++interval) {
        const auto rows = groups_.get_rows(interval);
        if (rows.empty()) continue;
        const Index column = offsets_[j] + interval;
        add_gram(rows, j, column);
        for (Index v = 0; v < vectors; v += kRegisterBlockSize) {
          dispatch_constant<kRegisterBlockSize>(vectors - v, [&]<Index Vectors>() {
            add_cross<Vectors>(block, v * kSimdWidth, rows, j, column);
          });
        }
      }
    }
  }

  void add_gram(std::span<const Index> rows, Index curve, Index column) {
    const Index width = layer_.width();
    const Index stride = gram_.rows();
    double* const column_start = &gram_(0, column);
    for (const Index row : rows) {
      const Array4d* const values = &values_[row * width];
      const Index* const columns = &columns_[row * width];
      std::array<Array4d, 4> broadcast_values;
      unroll<4>([&](Index a)
                    ANCHORPCA_INLINE_LAMBDA { broadcast_values[a].setConstant(values[curve][a]); });
      for (Index k = curve; k < width; ++k) {
        const Array4d other = values[k];
        double* const block_start = column_start + columns[k];
        unroll<4>([&](Index a) ANCHORPCA_INLINE_LAMBDA {
          Eigen::Map<Array4d>(block_start + (a * stride)) += broadcast_values[a] * other;
        });
      }
    }
  }

  template <Index Vectors>
  void add_cross(const MatrixRef& block, Index feature, std::span<const Index> rows, Index curve,
                 Index column) {
    const Index stride = cross_.rows();
    double* const block_start = &cross_.mutable_view()(feature, column);
    const auto get_address = [&](Index t) {
      return block_start + (t / Vectors * stride) + (t % Vectors * kSimdWidth);
    };
    std::array<SimdVector, 4 * Vectors> tile;
    unroll<4 * Vectors>(
        [&](Index t) ANCHORPCA_INLINE_LAMBDA { tile[t] = SimdVector::load(get_address(t)); });
    for (const Index row : rows) {
      const double* const x = block.data() + (row * block.outerStride()) + feature;
      const Array4d& weights = values_[(row * layer_.width()) + curve];
      unroll<4 * Vectors>([&](Index t) ANCHORPCA_INLINE_LAMBDA {
        tile[t] = fma(SimdVector::load(x + (t % Vectors * kSimdWidth)),
                      SimdVector::broadcast(weights[t / Vectors]), tile[t]);
      });
    }
    unroll<4 * Vectors>([&](Index t) ANCHORPCA_INLINE_LAMBDA { tile[t].store(get_address(t)); });
  }

  const Layer& layer_;
  std::vector<Index> offsets_;
  Matrix gram_;
  SharedMatrix cross_;
  std::vector<Array4d> values_;  // Indexed by row, then curve.
  std::vector<Index> columns_;
  std::vector<Index> intervals_;
  IntervalGroups groups_;
};

}  // namespace

NormalEquations accumulate_normal_equations(const Layer& layer, const Table& rows,
                                            ConstMatrixRef latents) {
  const Index size = layer.offsets().back();
  const RowPartition partitions(
      rows, std::max<Index>(768, 4 * size));  // Amortizes zeroing and merging the sums.
  const Index concurrent_count = std::min<Index>(partitions.count, thread_count());
  const double values = multiply_as_double(size, size + compute_leading_dimension(rows.cols));
  require_memory(values * to_double(concurrent_count + 1), "the curves' normal equations");

  NormalEquations total{rows.rows, Matrix::Zero(size, size), Matrix::Zero(rows.cols, size)};
  std::vector<PartitionSums> sums;
  sums.reserve(concurrent_count);
  for (Index i = 0; i < concurrent_count; ++i) sums.emplace_back(layer);
  const double work_per_row =
      multiply_as_double(8, layer.width(), rows.cols + (4 * layer.width()) + 64);
  for (Index first = 0; first < partitions.count; first += concurrent_count) {
    const Index count = std::min(concurrent_count, partitions.count - first);
    parallel_for(count, multiply_as_double(count, partitions[0].count) * work_per_row,
                 [&](Index i) { sums[i].compute(rows, partitions[first + i], latents); });
    parallel_for(layer.width(), 8 * values * to_double(count), [&](Index curve) {
      for (Index i = 0; i < count; ++i) sums[i].add_to(total, curve);
    });
  }
  copy_lower_to_upper(total.gram);
  return total;
}

}  // namespace anchorpca::additive
