#pragma once

#include <span>
#include <vector>

#include "methods/additive/batched_ldlt.hpp"
#include "methods/additive/block_products.hpp"
#include "methods/additive/decoder.hpp"

namespace anchorpca::additive {

// Runs Gauss-Newton on a block of rows in lockstep, so that all rows use each block of the Gram
// matrix while it is in cache. Not thread-safe.
class BlockSolver {
 public:
  BlockSolver(const Manifold& manifold, Index capacity);

  // Must be reset to the block before anything else is called.
  BlockProducts& products() { return products_; }

  // Takes up to `steps` steps per row, halving each step until the row's loss decreases.
  void run_gauss_newton(MatrixRef latents, Index steps, Eigen::Ref<Vector> losses);

  // Fills systems(depth) with D'D and D'r, where r is a row's residual and D the Jacobian of the
  // outputs with respect to that layer's latents. The latent penalty is added at depth 0 only.
  void linearize(ConstMatrixRef latents);
  BatchedLdltSolver& systems(Index depth) { return systems_[depth]; }

 private:
  // The outer layer's basis functions at the current points, indexed by curve * capacity + row.
  struct BasisEvaluations {
    std::vector<Array4d> values;
    std::vector<Array4d> derivatives;
    std::vector<Array4d> residual_products;  // C_j' (x - the curves accumulated so far).
    std::vector<Index> columns;
  };

  // Computes losses_, and systems_ if `with_systems`, at the first rows.size() rows of points_.
  void evaluate(std::span<const Index> rows, bool with_systems);
  void run_inner_layers(Index count, bool with_tangents);
  void evaluate_outer_basis(std::span<const Index> rows);
  template <bool WithSystems>
  void accumulate_curve_terms(Index k, Index count);
  template <bool WithSystems, Index Curves>
  void accumulate_cross_terms(Index k, Index first, Index count);
  void backpropagate_system(Index depth, Index count);

  const Manifold& manifold_;
  Index capacity_;
  BlockProducts products_;
  Decoder inner_;
  std::vector<BatchedLdltSolver> systems_;
  std::vector<Matrix> tangents_;  // Per inner layer, one flattened Jacobian per row.
  Matrix points_;
  Matrix outer_points_;
  Vector losses_;
  BasisEvaluations basis_;
  std::vector<Array4d> explained_;
  std::vector<Array4d> gradient_terms_;
};

}  // namespace anchorpca::additive
