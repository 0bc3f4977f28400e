#pragma once

#include <span>
#include <vector>

#include "methods/additive/intervals.hpp"
#include "methods/additive/manifold.hpp"

namespace anchorpca::additive {

// The inner products of a block's rows with the outermost coefficient vectors.
class BlockProducts {
 public:
  explicit BlockProducts(const Manifold& manifold) : manifold_(manifold) {}

  // `block` must be centered and padded as by visit_blocks. `precompute_all_products` suits rows
  // that will cross many knots; otherwise each row caches a window of four products per curve.
  void reset(const MatrixRef& block, bool precompute_all_products);

  const Vector& squared_norms() const { return squared_norms_; }

  // Writes the products of rows[i] with the four coefficient vectors of `curve` from columns[i].
  void get_window_products(Index curve, std::span<const Index> rows, const Index* columns,
                           Array4d* products);

 private:
  struct Window {
    Array4d products;
    Index column;
  };

  const double* get_row(Index row) const { return block_ + (row * stride_); }
  const double* get_coefficient_vector(Index column) const;
  void initialize_windows(Index curve, std::span<const Index> rows, const Index* columns);
  template <Index Rows>
  void compute_window_tile(Window* windows, const Index* rows, Index column);
  void shift_window(Window& window, Index row, Index column) const;

  const Manifold& manifold_;
  const double* block_ = nullptr;
  Index stride_ = 0;
  bool has_all_products_ = false;
  Vector squared_norms_;
  Matrix all_products_;
  std::vector<Window> windows_;  // Indexed by curve, then row.
  std::vector<bool> is_initialized_;
  IntervalGroups groups_;
};

}  // namespace anchorpca::additive
