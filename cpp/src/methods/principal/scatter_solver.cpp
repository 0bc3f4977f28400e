#include <algorithm>
#include <cmath>

#include "kernels/product.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "linalg/orthogonalization.hpp"
#include "methods/precision/rounding_check.hpp"
#include "methods/principal/solvers.hpp"
#include "moments/scatter.hpp"

namespace anchorpca {
namespace {

// Throws InsufficientPrecision unless the eigenpairs of the single-precision `scatter` are as
// accurate as the options require.
Eigenpairs compute_checked_eigenpairs(ConstMatrixRef scatter, Index count,
                                      const AxesProblem& problem) {
  const AxesOptions& options = problem.options;
  const double relative_error = problem.moments.relative_error;
  const bool is_auto = options.precision != Precision::kSingle;
  const Index extra_count = is_auto ? kExtraEigenpairCount : 0;
  Eigenpairs pairs =
      compute_top_eigenpairs(scatter, {.count = std::min(count + extra_count, scatter.rows())});
  const EigenpairErrors errors(pairs, count, Vector(scatter.diagonal()), relative_error,
                               is_auto ? kAutoPrecisionTolerance : kSinglePrecisionTolerance);
  require_precision(are_eigenpairs_accurate(pairs, count, problem));
  if (is_auto) {
    require_precision(errors.estimate_sine() <= kAutoPrecisionTolerance);
    const double residual_ratio = 1 - (pairs.values.head(count).sum() / scatter.trace());
    require_precision(!options.needs_residual || count == scatter.rows() ||
                      kTypicalErrorRatio * relative_error <=
                          kAutoPrecisionTolerance * residual_ratio);
    for (const Index used_count : {count - 1, count}) {
      const double ratio = pairs.values.head(used_count).sum() / scatter.trace();
      require_precision(options.variance_fraction <= 0 ||
                        std::abs(ratio - options.variance_fraction) > relative_error);
    }
  }
  return truncate_after_tie(std::move(pairs), count);
}

}  // namespace

AxesSolution solve_by_scatter_matrix(const AxesProblem& problem) {
  const Moments& moments = problem.moments;
  const Index n_features = problem.moments.feature_count();
  SharedMatrix storage = moments.get_scatter_block();
  if (!problem.options.center) {
    storage = SharedMatrix(moments.dim(), n_features);
    storage.mutable_view().setZero();
    make_scatter_operator(moments, false).add_to(storage.mutable_view());
  }
  const auto scatter = storage.view();
  const Index count = select_component_count(scatter.topRows(n_features), problem);
  const Eigenpairs pairs =
      moments.relative_error > 0 && count > 0
          ? compute_checked_eigenpairs(scatter.topRows(n_features), count, problem)
          : compute_top_eigenpairs(scatter.topRows(n_features), {.count = count});
  if (are_eigenpairs_accurate(pairs, count, problem)) {
    const Matrix vectors = canonicalize_eigenvectors(pairs, count);
    return {{vectors, pairs.values.head(vectors.cols()),
             multiply(scatter.bottomRows(moments.dim() - n_features), vectors).transpose()},
            count};
  }

  const StandardizedRows rows = problem.get_rows();
  const bool has_rows = !rows.data.tables.empty();
  Vector noise_floors = problem.noise_floors;
  if (!has_rows) noise_floors += compute_scatter_noise_floors(problem.column_squares);
  const auto compute_products = [&](ConstMatrixRef basis) {
    return has_rows ? rows.compute_products(basis) : compute_score_products(scatter, basis);
  };
  return {refine_eigenpairs(pairs, scatter, compute_products, noise_floors, count), count};
}

}  // namespace anchorpca
