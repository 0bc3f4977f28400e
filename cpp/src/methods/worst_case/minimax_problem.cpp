#include "methods/worst_case/minimax_problem.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"

namespace anchorpca {

MinimaxProblem::MinimaxProblem(std::vector<SymmetricOperator> matrices, Vector offsets,
                               Index n_components)
    : n_components(n_components),
      matrices_(std::move(matrices)),
      offsets_(std::move(offsets)),
      traces_(get_domain_count()) {
  for (Index e = 0; e < get_domain_count(); ++e) traces_[e] = matrices_[e].trace();
}

double MinimaxProblem::get_loss_scale() const {
  // The variance objective includes the variance of a dominant direction that every good basis
  // contains. The distance from the loss of the whole space excludes it.
  const double full_space_loss = (offsets_ - traces_).maxCoeff();
  return std::max(std::min(std::abs(best_loss), best_loss - full_space_loss), get_rounding_error());
}

double MinimaxProblem::get_rounding_error() const {
  return (std::sqrt(to_double(get_feature_count() + n_components)) * kEpsilon *
          traces_.dot(best_weights)) +
         1e-300;
}

double MinimaxProblem::get_gap_tolerance() const {
  constexpr double kRelativeTolerance = 1e-9;
  return std::max(kRelativeTolerance * get_loss_scale(), 4 * get_rounding_error());
}

SymmetricOperator MinimaxProblem::make_mixture(ConstVectorRef weights) const {
  SymmetricOperator result(get_feature_count());
  for (Index e = 0; e < get_domain_count(); ++e) result.add(weights[e], matrices_[e]);
  return result.densify_if_full_rank();
}

Matrix MinimaxProblem::evaluate_primal(ConstMatrixRef vectors) {
  Matrix variances(vectors.cols(), get_domain_count());
  parallel_for(get_domain_count(),
               multiply_as_double(get_domain_count(), get_feature_count(), get_feature_count(),
                                  vectors.cols() + 8),
               [&](Index e) { variances.col(e) = matrices_[e].compute_quadratic_forms(vectors); });
  if (const double max_loss = compute_losses(variances, Vector::Ones(n_components)).maxCoeff();
      max_loss < best_loss) {
    best_loss = max_loss;
    best_basis = vectors.leftCols(n_components);
  }
  return variances;
}

Vector MinimaxProblem::compute_losses(const Matrix& variances, ConstVectorRef occupancy) const {
  Vector result = offsets_;
  for (Index e = 0; e < get_domain_count(); ++e)
    result[e] -= variances.col(e).head(occupancy.size()).dot(occupancy);
  return result;
}

Eigenpairs MinimaxProblem::evaluate_dual(const Vector& weights, Index min_pair_count) {
  const SymmetricOperator mixture = make_mixture(weights);
  Eigenpairs pairs = compute_top_eigenpairs(mixture, {min_pair_count});
  pairs.vectors = canonicalize_eigenvectors(pairs, pairs.size());
  append_small_eigenpairs(pairs, mixture, min_pair_count);
  const Index nonzero_count = pairs.size();
  pairs.vectors = complete_basis(std::move(pairs.vectors), std::max(min_pair_count, nonzero_count));
  pairs.values.conservativeResize(pairs.vectors.cols());
  pairs.values.tail(pairs.size() - nonzero_count).setZero();
  if (const double value = compute_offset(weights) - pairs.values.head(n_components).sum();
      value > best_bound) {
    best_bound = value;
    best_weights = weights;
  }
  return pairs;
}

std::vector<Index> select_working_set(const Vector& weights, const Vector& losses) {
  constexpr Index kMaxAddedDomains = 32;
  std::vector<Index> working_set;
  std::vector<Index> inactive;
  for (Index e = 0; e < weights.size(); ++e) (weights[e] > 0 ? working_set : inactive).push_back(e);
  const auto end = inactive.begin() + std::min<Index>(kMaxAddedDomains, std::ssize(inactive));
  std::ranges::partial_sort(inactive, end, {}, [&](Index e) { return -losses[e]; });
  working_set.insert(working_set.end(), inactive.begin(), end);
  return working_set;
}

double estimate_tail_eigenvalue(const Vector& known_values, const SymmetricOperator& matrix) {
  const Index tail_count = std::max<Index>(1, matrix.rank_bound() - known_values.size());
  const double mean = std::max(0.0, matrix.trace() - known_values.sum()) / to_double(tail_count);
  return std::min(known_values.minCoeff(), (mean + known_values.minCoeff()) / 2);
}

// An active-set method: optimize over the free weights, then free the one of largest gradient.
Vector solve_simplex_qp(const Matrix& hessian, const Vector& linear_term, Vector initial_x,
                        double loss_scale) {
  Vector x = std::move(initial_x);
  // One ridge per weight, because unnormalized domains can differ by many orders of magnitude.
  const Vector ridges = 1e-12 * (hessian.diagonal().array() + loss_scale);
  std::vector<Index> free_indices;
  for (Index e = 0; e < x.size(); ++e) {
    if (x[e] > 0) free_indices.push_back(e);
  }
  for (Index iteration = 0; iteration < 20 + (10 * x.size()); ++iteration) {
    // A pivot with a large Hessian entry would cause cancellation in reduced_hessian.
    std::iter_swap(std::ranges::min_element(free_indices, {}, [&](Index e) { return ridges[e]; }),
                   free_indices.end() - 1);
    const Index pivot = free_indices.back();
    const Index reduced_size = std::ssize(free_indices) - 1;
    Vector gradient = linear_term - multiply(hessian, x).col(0);
    // The pivot is eliminated through the constraint that the weights sum to 1.
    Matrix reduced_hessian(reduced_size, reduced_size);
    Vector step(reduced_size + 1);
    for (Index j = 0; j < reduced_size; ++j) {
      step[j] = gradient[free_indices[j]] - gradient[pivot];
      for (Index i = j; i < reduced_size; ++i) {
        reduced_hessian(i, j) =
            (hessian(free_indices[i], free_indices[j]) - hessian(free_indices[i], pivot)) -
            (hessian(pivot, free_indices[j]) - hessian(pivot, pivot)) +
            (i == j ? ridges[free_indices[i]] + ridges[pivot] : 0);
      }
    }
    if (!cholesky_in_place(reduced_hessian)) break;
    solve_lower(reduced_hessian, step.head(reduced_size));
    solve_lower_transposed(reduced_hessian, step.head(reduced_size));
    step[reduced_size] = -step.head(reduced_size).sum();

    double step_size = 1;
    Index blocking_index = -1;
    for (Index i = 0; i <= reduced_size; ++i) {
      if (x[free_indices[i]] + (step_size * step[i]) >= 0) continue;
      step_size = -x[free_indices[i]] / step[i];
      blocking_index = i;
    }
    for (Index i = 0; i <= reduced_size; ++i)
      x[free_indices[i]] =
          i == blocking_index ? 0 : std::max(0.0, x[free_indices[i]] + (step_size * step[i]));
    if (blocking_index >= 0) {
      free_indices.erase(free_indices.begin() + blocking_index);
      continue;
    }
    gradient = linear_term - multiply(hessian, x).col(0);
    const double multiplier = gradient.dot(x);
    for (const Index e : free_indices) gradient[e] = multiplier;
    Index entering_index = 0;
    if (gradient.maxCoeff(&entering_index) <= multiplier + (1e-14 * loss_scale)) break;
    free_indices.insert(free_indices.begin(), entering_index);
  }
  return x / x.sum();
}

}  // namespace anchorpca
