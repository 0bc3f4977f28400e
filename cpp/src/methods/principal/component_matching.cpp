// A direction that varies only in a fold's held-out rows is a component of the fit on all rows but
// not of the fold's fit, so every later component has a lower index in the fold.

#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "methods/principal/pcr_model.hpp"
#include "methods/principal/standardized_rows.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {
namespace {

// A direction is missing from a fold if the ratio of its variance in the training rows to that in
// all rows is below a threshold. A fold that has lost rank or a column is known to miss some.
constexpr double kDeficientFoldVarianceRatio = 0.25;
// Other folds must not differ from a plain refit by chance, so their threshold is strict and
// applies only to as many components as their rows estimate reliably.
constexpr double kRegularFoldVarianceRatio = 0.05;
constexpr Index kMinRowsPerComponent = 4;

// Returns the covariance, in the training rows, of the first `count` whitened scores of `full`.
Matrix compute_whitened_covariance(const LinearFit& full, Index count, const Moments& moments,
                                   const TrainingRows& rows, bool center) {
  const Index n_features = full.scale.size();
  const Vector variances = full.explained_variance.head(count);
  const Matrix weights = full.scale.cwiseInverse().asDiagonal() * full.components.leftCols(count) *
                         variances.cwiseSqrt().cwiseInverse().asDiagonal();
  if (moments.is_factored() || variances[count - 1] > 1e-10 * variances[0])
    return make_covariance_operator(select_features(moments), center)
        .compute_rayleigh_quotient(weights);
  // The scatter matrix does not resolve the smallest variances.
  const double mean_weight = center ? 1 : 0;
  const StandardizedRows centered{rows.local, mean_weight * moments.mean(),
                                  mean_weight * moments.mean_error(), Vector::Ones(n_features),
                                  rows.remote_products};
  return centered.compute_products(weights).score_gram / moments.get_divisor();
}

// Entry k is the number of eigenvalues below `threshold` of the leading k x k block of `matrix`. By
// Sylvester's law of inertia, it is the number of negative pivots of the shifted LDL'
// factorisation.
std::vector<Index> count_eigenvalues_below(Matrix matrix, double threshold) {
  const Index size = matrix.rows();
  std::vector<Index> counts(size + 1);
  matrix.diagonal().array() -= threshold;
  if (Matrix copy = matrix; cholesky_in_place(copy)) return counts;
  for (Index k = 0; k < size; ++k) {
    check_interrupt();
    const double pivot = std::abs(matrix(k, k)) > kEpsilon ? matrix(k, k) : kEpsilon;
    counts[k + 1] = counts[k] + (pivot < 0 ? 1 : 0);
    for (Index j = k + 1; j < size; ++j)
      matrix.col(j).tail(size - j) -= (matrix(j, k) / pivot) * matrix.col(k).tail(size - j);
  }
  return counts;
}

}  // namespace

Index count_distinct_rows(std::span<const RowSet> subsets, const double* weights) {
  Index count = 0;
  double weight_sum = 0;
  for (const RowSet& subset : subsets) {
    if (weights == nullptr && subset.row_offsets == nullptr) {
      count += subset.count;
      continue;
    }
    for (Index i = 0; i < subset.count; ++i) {
      if (i > 0 && subset[i] == subset[i - 1]) continue;
      const double weight = weights != nullptr ? weights[subset[i]] : 1;
      count += weight > 0 ? 1 : 0;
      weight_sum += weight;
    }
  }
  return Moments{.count = count, .weight_sum = weight_sum}.get_expanded_count();
}

std::vector<Index> match_component_counts(const PcrModel& full, const PcrModel& fold,
                                          const Moments& training_moments,
                                          const TrainingRows& training_rows, bool center) {
  const Index full_count = full.fit.gains.rows();
  const Index fold_count = fold.fit.gains.rows();
  std::vector<Index> counts(full_count + 1);
  for (Index k = 0; k <= full_count; ++k) counts[k] = std::min(k, fold_count);

  const Index row_count = training_rows.distinct_count;
  const bool is_deficient =
      fold_count < std::min(full_count, row_count - (center ? 1 : 0)) ||
      (fold.column_squares.array() == 0 && full.column_squares.array() > 0).any();
  const Index tested_count =
      is_deficient ? full_count : std::min(full_count, row_count / kMinRowsPerComponent);
  if (tested_count == 0 || fold_count == 0) return counts;
  const std::vector<Index> missing_counts = count_eigenvalues_below(
      compute_whitened_covariance(full.fit.linear, tested_count, training_moments, training_rows,
                                  center),
      is_deficient ? kDeficientFoldVarianceRatio : kRegularFoldVarianceRatio);
  if (missing_counts.back() == 0) return counts;

  // A direction can lose most of its variance and remain a leading component, as a trend does in a
  // short fold. So a count decreases only until its components lie in the span of those of `full`.
  const Matrix squared_cosines =
      multiply(fold.fit.linear.components.transpose(), full.fit.linear.components).cwiseAbs2();
  Vector overlaps = Vector::Zero(fold_count);
  for (Index k = 1; k <= full_count; ++k) {
    overlaps += squared_cosines.col(k - 1);
    const Index min_count = k - missing_counts[std::min(k, tested_count)];
    Index& count = counts[k];
    while (count > min_count && overlaps.head(count).sum() < to_double(count) - 0.5) --count;
  }
  return counts;
}

}  // namespace anchorpca
