#include "linalg/eigensolvers/direct.hpp"

#include <algorithm>
#include <cmath>

#include "linalg/eigensolvers/tridiagonal.hpp"

namespace anchorpca {

Eigenpairs solve_by_tridiagonalization(ConstMatrixRef matrix, const EigenOptions& options) {
  const Index dim = matrix.rows();
  const auto compute_tolerance = [&](double max_eigenvalue) {
    return 4 * to_double(std::max(dim, options.source_dim)) * kEpsilon *
           std::max(max_eigenvalue, options.source_norm);
  };
  Eigenpairs result{Vector(), Matrix(dim, 0), Vector(), compute_tolerance(0)};
  if (options.count == 0 || matrix.trace() <= std::max(result.eigenvalue_tolerance, 1e-300))
    return result;

  const double scale = std::ldexp(1.0, std::ilogb(matrix.diagonal().maxCoeff()));
  const TridiagonalReduction reduction = tridiagonalize(matrix, scale);
  Vector values(dim);
  Index computed_count = 0;
  Index selected_count = 0;
  for (Index target_count = std::max(options.count + 1, options.value_count);
       selected_count == computed_count && computed_count < dim;
       target_count = 2 * computed_count) {
    const Index end = std::min(dim, round_up(target_count, kSimdWidth));
    bisect_eigenvalues(reduction.tridiagonal, computed_count,
                       values.segment(computed_count, end - computed_count));
    computed_count = end;
    result.eigenvalue_tolerance = compute_tolerance(values[0] * scale);
    const double tolerance = result.eigenvalue_tolerance / scale;
    const double min_value = values[std::min(options.count, dim) - 1] -
                             std::max(options.cluster_tolerance / scale, tolerance);
    while (selected_count < computed_count && values[selected_count] >= min_value &&
           values[selected_count] > tolerance)
      ++selected_count;
  }
  while (computed_count > selected_count &&
         values[computed_count - 1] * scale <= result.eigenvalue_tolerance)
    --computed_count;
  result.values = values.head(selected_count) * scale;
  result.next_values = values.segment(selected_count, computed_count - selected_count) * scale;
  result.vectors =
      compute_tridiagonal_eigenvectors(reduction.tridiagonal, values.head(selected_count));
  reduction.apply_q(result.vectors);
  return result;
}

}  // namespace anchorpca
