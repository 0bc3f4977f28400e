#pragma once

#include <span>
#include <vector>

#include "linalg/eigenpairs.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Returns the leading eigenpairs of a positive semidefinite matrix, by tridiagonal reduction, from
// the Gram matrix of its factors or by block Lanczos. For a matrix with an implicit term, which
// is made dense only up to kMaxDenseFallbackSize or for a large count, only options.count,
// source_dim and source_norm apply, and a tie that is much longer than options.count is cut.
Eigenpairs compute_top_eigenpairs(const SymmetricOperator& matrix, const EigenOptions& options);
Eigenpairs compute_top_eigenpairs(ConstMatrixRef matrix, const EigenOptions& options);

// Removes the eigenpairs after the first `count`, except those that are tied with the last of them.
Eigenpairs truncate_after_tie(Eigenpairs pairs, Index count);

// Whether the basis of restarted Lanczos for `count` eigenpairs is small beside `dim`.
bool can_use_restarted_lanczos(Index dim, Index count);

// The cost model: the matrix-vector products of Lanczos on a typical spectrum, the cycles of its
// orthogonalisation, and the cycles of compute_top_eigenpairs on a dense matrix.
double estimate_lanczos_product_count(Index count);
double estimate_lanczos_basis_cycles(Index dim, Index count);
double estimate_factor_eigensolver_cycles(Index dim, Index rank, Index count);
double estimate_dense_eigensolver_cycles(Index dim, Index count);

// Solves the matrices in parallel.
std::vector<Eigenpairs> compute_top_eigenpairs_of_each(std::span<const SymmetricOperator> matrices,
                                                       Index count);

// Returns the top `count` canonical eigenvectors of `matrix` within the orthonormal `span`.
Matrix compute_top_eigenvectors(const SymmetricOperator& matrix, ConstMatrixRef span, Index count);

// Returns P * matrix * P as a factor, where P projects onto the orthonormal `basis`.
SymmetricOperator project_onto_subspace(const SymmetricOperator& matrix, ConstMatrixRef basis);

// If a diagonal entry of `matrix` is positive but at most `pairs.eigenvalue_tolerance`, solves
// again in the orthogonal complement of `pairs.vectors`, until `pairs` has `count` eigenpairs.
void append_small_eigenpairs(Eigenpairs& pairs, const SymmetricOperator& matrix, Index count);

}  // namespace anchorpca
