#include "methods/additive/block_solver.hpp"

#include <numeric>

namespace anchorpca::additive {
namespace {

// A row has converged when its predicted reduction is below this fraction of its loss...
constexpr double kStepTolerance = 1e-6;
// ...plus this fraction of its squared norm, from which the loss is computed by subtraction.
constexpr double kLossRounding = 16 * kEpsilon;
constexpr Index kMaxStepHalvings = 10;
// Number of Gram matrix blocks that fit in the L1 cache together.
constexpr Index kGramBlocksPerPass = 4;

ANCHORPCA_INLINE Array4d multiply_4x4(const double* block_start, Index stride,
                                      const Array4d& weights) {
  const auto column = [&](Index a) {
    return Eigen::Map<const Array4d>(block_start + (a * stride));
  };
  return column(0) * weights[0] + column(1) * weights[1] + column(2) * weights[2] +
         column(3) * weights[3];
}

std::vector<Index> make_index_range(Index count) {
  std::vector<Index> rows(count);
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

}  // namespace

BlockSolver::BlockSolver(const Manifold& manifold, Index capacity)
    : manifold_(manifold),
      capacity_(capacity | 1),  // Keeps the curves' arrays in different cache sets.
      products_(manifold),
      inner_(manifold.inner()),
      points_(capacity, manifold.layers.front().width()),
      outer_points_(manifold.inner().empty() ? 0 : capacity, manifold.outer().width()),
      losses_(capacity),
      explained_(capacity),
      gradient_terms_(capacity) {
  for (const Layer& layer : manifold.layers) systems_.emplace_back(layer.width(), capacity);
  for (const Layer& layer : manifold.inner())
    tangents_.emplace_back(capacity, layer.outputs() * layer.width());
  const Index size = capacity_ * manifold.outer().width();
  for (auto* array : {&basis_.values, &basis_.derivatives, &basis_.residual_products})
    array->resize(size);
  basis_.columns.resize(size);
}

void BlockSolver::run_inner_layers(Index count, bool with_tangents) {
  Vector point(points_.cols());
  for (Index i = 0; i < count; ++i) {
    point = points_.row(i);
    const double* const outputs = inner_.run(point.data(), with_tangents);
    for (Index j = 0; j < outer_points_.cols(); ++j) outer_points_(i, j) = outputs[j];
    for (Index depth = 0; with_tangents && depth < std::ssize(tangents_); ++depth) {
      const double* const derivatives = inner_.tangents(depth).data();
      for (Index j = 0; j < tangents_[depth].cols(); ++j) tangents_[depth](i, j) = derivatives[j];
    }
  }
}

void BlockSolver::evaluate_outer_basis(std::span<const Index> rows) {
  const Matrix& points = tangents_.empty() ? points_ : outer_points_;
  for (Index j = 0; j < points.cols(); ++j) {
    const SplineBasis& basis = manifold_.outer().bases[j];
    const Index offset = manifold_.offsets[j];
    Array4d* const values = &basis_.values[j * capacity_];
    Array4d* const derivatives = &basis_.derivatives[j * capacity_];
    Index* const columns = &basis_.columns[j * capacity_];
    basis.find_intervals(points.col(j).head(std::ssize(rows)), columns);
    for (Index i = 0; i < std::ssize(rows); ++i) {
      const LocalBasis local = basis.evaluate(points(i, j), columns[i]);
      values[i] = local.values;
      derivatives[i] = local.derivatives;
      columns[i] += offset;
    }
    products_.get_window_products(j, rows, columns, &basis_.residual_products[j * capacity_]);
  }
}

template <bool WithSystems, Index Curves>
void BlockSolver::accumulate_cross_terms(Index k, Index first, Index count) {
  const double* const gram = manifold_.gram.data();
  const Index stride = manifold_.gram.rows();
  const Index capacity = capacity_;
  const Array4d* const values = basis_.values.data();
  const Array4d* const derivatives = basis_.derivatives.data();
  const Index* const columns = basis_.columns.data();
  Array4d* const residual_products = basis_.residual_products.data();
  Array4d* const gradient_terms = gradient_terms_.data();
  std::array<double*, Curves> hessian_entries;
  for (Index c = 0; c < Curves; ++c)
    hessian_entries[c] = systems_.back().hessian(first + c, k).data();
  for (Index i = 0; i < count; ++i) {
    const Index index = (k * capacity) + i;
    const double* const column_start = gram + (columns[index] * stride);
    const Array4d curve_values = values[index];
    const Array4d curve_derivatives = derivatives[index];
    Array4d negative_gradient = gradient_terms[i];
    unroll<Curves>([&](Index c) ANCHORPCA_INLINE_LAMBDA {
      const Index other_index = ((first + c) * capacity) + i;
      const double* const block_start = column_start + columns[other_index];
      const Array4d gram_times_values = multiply_4x4(block_start, stride, curve_values);
      if constexpr (WithSystems) {
        const Array4d gram_times_derivatives = multiply_4x4(block_start, stride, curve_derivatives);
        negative_gradient -= values[other_index] * gram_times_derivatives;
        hessian_entries[c][i] = (derivatives[other_index] * gram_times_derivatives).sum();
      }
      residual_products[other_index] -= gram_times_values;
    });
    if constexpr (WithSystems) gradient_terms[i] = negative_gradient;
  }
}

// |x - C b|^2 = |x|^2 - 2 b.(C'x) + b.(C'C b), over the blocks on and below the diagonal of C'C.
template <bool WithSystems>
void BlockSolver::accumulate_curve_terms(Index k, Index count) {
  const Array4d* const values = &basis_.values[k * capacity_];
  const Array4d* const derivatives = &basis_.derivatives[k * capacity_];
  const Array4d* const residual_products = &basis_.residual_products[k * capacity_];
  for (Index i = 0; i < count; ++i) {
    explained_[i] += values[i] * residual_products[i];
    if constexpr (WithSystems) gradient_terms_[i] = derivatives[i] * residual_products[i];
  }
  const Index width = manifold_.outer().width();
  for (Index first = k; first < width; first += kGramBlocksPerPass) {
    dispatch_constant<kGramBlocksPerPass>(width - first, [&]<Index Curves>() {
      accumulate_cross_terms<WithSystems, Curves>(k, first, count);
    });
  }
  double* const negative_gradient = systems_.back().negative_gradient(k).data();
  for (Index i = 0; i < count; ++i) {
    explained_[i] += values[i] * residual_products[i];
    if constexpr (WithSystems) negative_gradient[i] = gradient_terms_[i].sum();
  }
}

// Applies the chain rule to map systems_[depth + 1] to systems_[depth].
void BlockSolver::backpropagate_system(Index depth, Index count) {
  BatchedLdltSolver& source = systems_[depth + 1];
  BatchedLdltSolver& target = systems_[depth];
  const auto tangent = [&](Index a, Index k) {
    return tangents_[depth].col((k * source.size()) + a);
  };
  const auto add_product = [count](auto&& sum, const auto& left, const auto& right) {
    sum.head(count) += left.head(count).cwiseProduct(right.head(count));
  };
  Vector hessian_times_tangent(count);
  for (Index k = 0; k < target.size(); ++k) {
    for (Index j = k; j <= target.size(); ++j) target.hessian(j, k).head(count).setZero();
    for (Index a = 0; a < source.size(); ++a) {
      hessian_times_tangent.setZero();
      for (Index b = 0; b < source.size(); ++b) {
        add_product(hessian_times_tangent, source.hessian(std::max(a, b), std::min(a, b)),
                    tangent(b, k));
      }
      for (Index j = k; j < target.size(); ++j)
        add_product(target.hessian(j, k), tangent(a, j), hessian_times_tangent);
      add_product(target.negative_gradient(k), source.negative_gradient(a), tangent(a, k));
    }
  }
}

void BlockSolver::evaluate(std::span<const Index> rows, bool with_systems) {
  const Index count = std::ssize(rows);
  if (!tangents_.empty()) run_inner_layers(count, with_systems);
  evaluate_outer_basis(rows);
  std::fill_n(explained_.begin(), count, Array4d::Zero());
  for (Index k = 0; k < manifold_.outer().width(); ++k) {
    with_systems ? accumulate_curve_terms<true>(k, count) : accumulate_curve_terms<false>(k, count);
  }
  const double penalty = manifold_.latent_penalty;
  for (Index i = 0; i < count; ++i) {
    losses_[i] = std::max(products_.squared_norms()[rows[i]] - explained_[i].sum(), 0.0);
  }
  for (Index j = 0; j < points_.cols(); ++j)
    losses_.head(count) += penalty * points_.col(j).head(count).cwiseAbs2();
  if (!with_systems) return;
  for (Index depth = std::ssize(tangents_) - 1; depth >= 0; --depth)
    backpropagate_system(depth, count);
  for (Index j = 0; j < points_.cols(); ++j) {
    systems_[0].hessian(j, j).head(count).array() += penalty;
    systems_[0].negative_gradient(j).head(count) -= penalty * points_.col(j).head(count);
  }
}

void BlockSolver::linearize(ConstMatrixRef latents) {
  points_.topRows(latents.rows()) = latents;
  evaluate(make_index_range(latents.rows()), true);
}

// Each pass evaluates one trial point per active row: a new step, or half of a rejected one.
void BlockSolver::run_gauss_newton(MatrixRef latents, Index steps, Eigen::Ref<Vector> losses) {
  BatchedLdltSolver& systems = systems_[0];
  const auto is_step_significant = [&](Index i, Index row) {
    return systems.predicted_reductions()[i] >
           (kStepTolerance * losses[row]) + (kLossRounding * products_.squared_norms()[row]);
  };
  linearize(latents);
  losses = losses_.head(latents.rows());
  systems.solve(latents.rows());
  Matrix trial_steps = systems.steps().topRows(latents.rows());
  std::vector<Index> rows = make_index_range(steps > 0 ? latents.rows() : 0);
  std::erase_if(rows, [&](Index row) { return !is_step_significant(row, row); });
  std::vector<Index> step_counts(latents.rows());
  std::vector<Index> halving_counts(latents.rows());
  const bool is_multistep = steps > 1;
  while (!rows.empty()) {
    const Index count = std::ssize(rows);
    for (Index j = 0; j < latents.cols(); ++j) {
      for (Index i = 0; i < count; ++i)
        points_(i, j) = latents(rows[i], j) + trial_steps(rows[i], j);
    }
    // Most trials are accepted, so the next step is computed together with the loss.
    evaluate(rows, is_multistep);
    if (is_multistep) systems.solve(count);
    Index kept_count = 0;
    for (Index i = 0; i < count; ++i) {
      const Index row = rows[i];
      if (losses_[i] < losses[row]) {
        losses[row] = losses_[i];
        latents.row(row) = points_.row(i);
        if (++step_counts[row] == steps || !is_step_significant(i, row)) continue;
        trial_steps.row(row) = systems.steps().row(i);
        halving_counts[row] = 0;
      } else {
        if (++halving_counts[row] == kMaxStepHalvings) continue;
        trial_steps.row(row) /= 2;
      }
      rows[kept_count++] = row;
    }
    rows.resize(kept_count);
  }
}

}  // namespace anchorpca::additive
