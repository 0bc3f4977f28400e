#include "methods/anchor/joint_span.hpp"

#include "kernels/product.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/eigensolvers/eigensolver.hpp"
#include "runtime/memory.hpp"
#include "runtime/tuning.hpp"

namespace anchorpca {

bool should_use_joint_span(std::span<const SymmetricOperator> matrices, Index count,
                           Index sum_count, Index problem_count) {
  const Index dim = matrices.front().dim();
  Index rank = 0;
  double local_multiply_adds = 0;
  for (const SymmetricOperator& matrix : matrices) {
    const Index local_rank = matrix.rank_bound();
    rank += local_rank;
    local_multiply_adds += multiply_as_double(3, local_rank, local_rank, dim + local_rank);
  }
  if (rank >= dim || rank <= count) return false;
  const double setup_multiply_adds =
      local_multiply_adds + (multiply_as_double(rank, rank, dim + ((sum_count + 1) * rank)) / 2);
  const double saved_cycles = estimate_factor_eigensolver_cycles(dim, rank, count) -
                              estimate_dense_eigensolver_cycles(rank, count);
  return setup_multiply_adds * kMultiplyAddCycles < to_double(problem_count) * saved_cycles &&
         fits_in_memory(multiply_as_double(rank, dim + (8 * rank)));
}

// For the concatenated vectors U, the Cholesky factor L of U' * U gives the coordinates L'. Each
// domain's vectors are orthonormal, so the error does not depend on the range of the eigenvalues.
std::vector<Eigenpairs> express_in_joint_span(std::span<const Eigenpairs> spectra) {
  const Index dim = spectra.front().vectors.rows();
  Table vectors{dim, 0, {}};
  for (const Eigenpairs& pairs : spectra) vectors.append(table_of(pairs.vectors));
  if (vectors.cols == 0) return {};
  // Directions that domains share make U' * U singular. The jitter stays below the eigenvalue
  // tolerance, 4 * dim * epsilon, so the directions that it adds count as having no variance.
  const std::optional<Matrix> lower = cholesky_with_jitter(
      compute_gram(vectors), Vector::Constant(vectors.cols, kEpsilon), 8, to_double(dim));
  if (!lower) return {};
  const Matrix coordinates = lower->transpose().triangularView<Eigen::Upper>();
  std::vector<Eigenpairs> result;
  for (Index first = 0; const Eigenpairs& pairs : spectra) {
    result.push_back({pairs.values, coordinates.middleCols(first, pairs.size()), pairs.next_values,
                      pairs.eigenvalue_tolerance});
    first += pairs.size();
  }
  return result;
}

}  // namespace anchorpca
