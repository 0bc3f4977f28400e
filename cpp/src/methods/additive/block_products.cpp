#include "methods/additive/block_products.hpp"

#include "kernels/product.hpp"

namespace anchorpca::additive {
namespace {

double compute_padded_dot(const double* a, const double* b, Index size) {
  std::array<SimdVector, 4> sums{SimdVector::broadcast(0), SimdVector::broadcast(0),
                                 SimdVector::broadcast(0), SimdVector::broadcast(0)};
  Index i = 0;
  for (; i + (4 * kSimdWidth) <= size; i += 4 * kSimdWidth) {
    unroll<4>([&](Index s) ANCHORPCA_INLINE_LAMBDA {
      sums[s] = fma(SimdVector::load(a + i + (s * kSimdWidth)),
                    SimdVector::load(b + i + (s * kSimdWidth)), sums[s]);
    });
  }
  for (; i < size; i += kSimdWidth)
    sums[0] = fma(SimdVector::load(a + i), SimdVector::load(b + i), sums[0]);
  return sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

}  // namespace

Manifold::Manifold(Stack stack, double penalty)
    : layers(stack),
      latent_penalty(penalty),
      offsets(outer().offsets()),
      coefficients(compute_leading_dimension(outer().outputs()), offsets.back()),
      gram(anchorpca::compute_gram(table_of(outer().coefficients))) {
  coefficients.mutable_view().topRows(outer().outputs()) = outer().coefficients;
  coefficients.mutable_view().bottomRows(coefficients.rows() - outer().outputs()).setZero();
}

void BlockProducts::reset(const MatrixRef& block, bool precompute_all_products) {
  block_ = block.data();
  stride_ = block.outerStride();
  squared_norms_.resize(block.cols());
  for (Index i = 0; i < block.cols(); ++i)
    squared_norms_[i] = compute_padded_dot(get_row(i), get_row(i), block.rows());
  // For short rows, horizontal sums make the windows slower than one matrix product.
  has_all_products_ = precompute_all_products || block.rows() <= 4 * kSimdWidth;
  if (has_all_products_) {
    all_products_.resize(manifold_.offsets.back(), block.cols());
    multiply_into(all_products_, manifold_.outer().coefficients.transpose(), block);
  } else {
    windows_.resize(manifold_.outer().width() * block.cols());
    is_initialized_.assign(manifold_.outer().width(), false);
  }
}

const double* BlockProducts::get_coefficient_vector(Index column) const {
  return manifold_.coefficients.view().col(column).data();
}

void BlockProducts::get_window_products(Index curve, std::span<const Index> rows,
                                        const Index* columns, Array4d* products) {
  if (has_all_products_) {
    for (Index i = 0; i < std::ssize(rows); ++i)
      products[i] = all_products_.col(rows[i]).segment<4>(columns[i]);
    return;
  }
  if (!is_initialized_[curve]) initialize_windows(curve, rows, columns);
  Window* const windows = &windows_[curve * squared_norms_.size()];
  for (Index i = 0; i < std::ssize(rows); ++i) {
    Window& window = windows[rows[i]];
    if (window.column != columns[i]) shift_window(window, rows[i], columns[i]);
  }
  for (Index i = 0; i < std::ssize(rows); ++i) products[i] = windows[rows[i]].products;
}

void BlockProducts::initialize_windows(Index curve, std::span<const Index> rows,
                                       const Index* columns) {
  is_initialized_[curve] = true;
  Window* const windows = &windows_[curve * squared_norms_.size()];
  for (Index i = 0; i < squared_norms_.size(); ++i) windows[i].column = -4;
  const Index offset = manifold_.offsets[curve];
  const Index intervals = manifold_.outer().bases[curve].intervals();
  groups_.assign(std::ssize(rows), intervals, [&](Index i) { return columns[i] - offset; });
  for (Index interval = 0; interval < intervals; ++interval) {
    const auto group = groups_.get_rows(interval);
    for (Index first = 0; first < std::ssize(group); first += kRegisterBlockSize) {
      dispatch_constant<kRegisterBlockSize>(std::ssize(group) - first, [&]<Index Rows>() {
        std::array<Index, Rows> tile_rows;
        for (Index r = 0; r < Rows; ++r) tile_rows[r] = rows[group[first + r]];
        compute_window_tile<Rows>(windows, tile_rows.data(), offset + interval);
      });
    }
  }
}

template <Index Rows>
void BlockProducts::compute_window_tile(Window* windows, const Index* rows, Index column) {
  const double* const vectors = get_coefficient_vector(column);
  const Index stride = manifold_.coefficients.rows();
  const Index size = manifold_.outer().outputs();
  std::array<const double*, Rows> x;
  unroll<Rows>([&](Index r) ANCHORPCA_INLINE_LAMBDA { x[r] = get_row(rows[r]); });
  std::array<SimdVector, 4 * Rows> tile;
  unroll<4 * Rows>([&](Index t) ANCHORPCA_INLINE_LAMBDA { tile[t] = SimdVector::broadcast(0); });
  for (Index i = 0; i < size; i += kSimdWidth) {
    unroll<4 * Rows>([&](Index t) ANCHORPCA_INLINE_LAMBDA {
      tile[t] = fma(SimdVector::load(x[t / 4] + i),
                    SimdVector::load(vectors + (t % 4 * stride) + i), tile[t]);
    });
  }
  unroll<Rows>([&](Index r) ANCHORPCA_INLINE_LAMBDA {
    const SimdVector* const row_sums = &tile[4 * r];
    windows[rows[r]] = {{sum(row_sums[0]), sum(row_sums[1]), sum(row_sums[2]), sum(row_sums[3])},
                        column};
  });
}

void BlockProducts::shift_window(Window& window, Index row, Index column) const {
  const Window old = window;
  window.column = column;
  for (Index a = 0; a < 4; ++a) {
    const Index old_index = column + a - old.column;
    window.products[a] = 0 <= old_index && old_index < 4
                             ? old.products[old_index]
                             : compute_padded_dot(get_row(row), get_coefficient_vector(column + a),
                                                  manifold_.outer().outputs());
  }
}

}  // namespace anchorpca::additive
