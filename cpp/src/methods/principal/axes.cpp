#include "methods/principal/axes.hpp"

#include <algorithm>

#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "linalg/symmetric_operator.hpp"
#include "methods/checks.hpp"
#include "methods/precision/rounding_check.hpp"
#include "methods/principal/solvers.hpp"
#include "methods/rounding_noise.hpp"
#include "moments/scaling.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {
namespace {

// Eigenvalues below this ratio to the largest have lost half their digits in a scatter matrix.
constexpr double kMinEigenvalueRatio = 1e-8;
// A residual below this ratio to the norm of its column is rounding error, at any row count.
constexpr double kRankTolerance = 1024 * kEpsilon;
// A cumulative variance ratio this close to the requested fraction reaches it.
constexpr double kVarianceFractionTolerance = 1e-12;

AxesSolution run_axes_solver(const AxesProblem& problem) {
  if (problem.moments.form == ScatterForm::kAbsent) return solve_by_subspace_iteration(problem);
  if (problem.moments.form == ScatterForm::kImplicit) return solve_by_implicit_scatter(problem);
  if (problem.moments.is_factored()) return solve_by_gram_matrix(problem);
  return solve_by_scatter_matrix(problem);
}

FeatureStatistics get_feature_statistics(const Moments& moments,
                                         FunctionRef<GroupedRows()> get_rows) {
  FeatureStatistics statistics = compute_feature_statistics({&moments, 1});
  if (moments.form == ScatterForm::kAbsent) {
    const StandardizedRows rows{get_rows(), moments.mean(), moments.mean_error(),
                                Vector::Ones(moments.feature_count())};
    statistics.centered_squares = rows.compute_residual_squares(Matrix(), Matrix());
  }
  return statistics;
}

// The difference between the trace and the eigenvalues cancels if they explain nearly everything.
double compute_residual_squares(const AxesProblem& problem, const AxesSolution& solution) {
  const ScatterEigenpairs& pairs = solution.pairs;
  const Index max_rank = std::min(problem.moments.feature_count(),
                                  problem.moments.is_count_known
                                      ? problem.moments.count - (problem.options.center ? 1 : 0)
                                      : problem.moments.dim());
  if (pairs.size() < solution.n_components || pairs.size() >= max_rank) return 0;
  const double total = problem.column_squares.sum();
  const double difference = total - pairs.values.sum();
  if (difference > kMinEigenvalueRatio * total) return difference;
  const StandardizedRows rows = problem.get_rows();
  if (rows.data.tables.empty()) return difference > kRankTolerance * total ? difference : 0;
  const double squares = rows.compute_residual_squares(pairs.vectors, pairs.vectors).sum();
  return squares > problem.noise_floors.sum() ? squares : 0;
}

void fix_axis_signs(ScatterEigenpairs& pairs) {
  const Matrix original = pairs.vectors;
  fix_signs(pairs.vectors);
  for (Index j = 0; j < pairs.size(); ++j) {
    if (pairs.vectors.col(j) != original.col(j)) pairs.score_response_products.row(j) *= -1;
  }
}

}  // namespace

Index count_components_for_fraction(ConstVectorRef values, double total,
                                    const AxesOptions& options) {
  double remaining = (options.variance_fraction - kVarianceFractionTolerance) * total;
  Index count = 0;
  while (count < values.size() && remaining > 0) remaining -= values[count++];
  return std::max<Index>(count, 1);
}

Index select_component_count(ConstMatrixRef matrix, const AxesProblem& problem) {
  const AxesOptions& options = problem.options;
  const Index n_features = problem.moments.feature_count();
  if (options.variance_fraction <= 0) return options.n_components;
  const Eigenpairs pairs = compute_top_eigenpairs(
      matrix, {.count = 1, .value_count = n_features, .source_dim = n_features});
  Vector values(pairs.size() + pairs.next_values.size());
  values.head(pairs.size()) = pairs.values;
  values.tail(pairs.next_values.size()) = pairs.next_values;
  return count_components_for_fraction(values, matrix.trace(), options);
}

bool are_eigenpairs_accurate(const Eigenpairs& pairs, Index count, const AxesProblem& problem) {
  if (pairs.size() == 0 || count == 0) return true;
  return pairs.size() >= count &&
         pairs.values[count - 1] >
             std::max(kMinEigenvalueRatio * pairs.values[0], problem.noise_floors.maxCoeff());
}

Precision select_axes_precision(const GroupedRows& rows, Precision precision, Index n_components) {
  // The check is nearly free, but a failed one wastes the eigenproblem.
  return select_precision(rows, precision, n_components, 0.5);
}

PrincipalAxes compute_principal_axes(Moments moments, const AxesOptions& options,
                                     FunctionRef<GroupedRows()> get_rows) {
  check_sample_count(moments, -1);
  const Index n_features = moments.feature_count();
  const FeatureStatistics statistics = get_feature_statistics(moments, get_rows);
  Vector centered_squares = statistics.centered_squares;
  Vector mean = moments.mean();
  Vector mean_error = moments.mean_error();
  Vector scale = Vector::Ones(moments.dim());
  if (options.scale) {
    scale.head(n_features) = statistics.compute_scales();
    centered_squares.array() /= scale.head(n_features).array().square();
    moments = rescale_moments(moments, scale);
  }
  scale.conservativeResize(n_features);

  const Vector scaled_mean = moments.mean().head(n_features);
  Vector column_squares = centered_squares;
  if (!options.center) {
    SymmetricOperator mean_term(n_features);
    mean_term.add_factor(moments.get_weight(), SharedMatrix(scaled_mean));
    column_squares += mean_term.diagonal();
    mean.setZero();
    mean_error.setZero();
  }
  check_variance_range(column_squares.sum(), {});

  const Vector epsilons = options.column_epsilons.size() > 0
                              ? options.column_epsilons
                              : Vector::Constant(n_features, 2 * kEpsilon);
  const double arithmetic_noise =
      compute_noise_amplification(moments.count, n_features) * kRankTolerance * kRankTolerance;
  const Vector noise_floors =
      compute_input_noise_floors(centered_squares, scaled_mean, moments, epsilons) +
      (arithmetic_noise * column_squares);
  const auto get_standardized_rows = [&] {
    return StandardizedRows{get_rows(), mean, mean_error, scale.cwiseInverse(),
                            options.remote_products};
  };
  const AxesProblem problem{options, std::move(moments), get_standardized_rows, column_squares,
                            noise_floors};
  AxesSolution solution = run_axes_solver(problem);
  const double residual_squares =
      options.needs_residual ? compute_residual_squares(problem, solution) : 0;

  // The eigensolver leaves rounding errors in the entries of constant columns.
  for (Index j = 0; j < n_features; ++j) {
    if (column_squares[j] == 0) solution.pairs.vectors.row(j).setZero();
  }
  fix_axis_signs(solution.pairs);
  return {std::move(solution.pairs), solution.n_components,     std::move(mean),
          std::move(scale),          std::move(column_squares), statistics.divisor,
          solution.has_converged,    residual_squares};
}

LinearFit PrincipalAxes::to_linear_fit(Index count) const {
  LinearFit fit{complete_basis(pairs.vectors, count), mean.head(scale.size()), scale,
                Vector::Zero(count), column_squares.sum() / divisor};
  fix_signs(fit.components.rightCols(count - pairs.size()));
  fit.explained_variance.head(pairs.size()) = pairs.values / divisor;
  return fit;
}

}  // namespace anchorpca
