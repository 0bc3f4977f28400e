#pragma once

#include <span>
#include <vector>

#include "linalg/eigenpairs.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Returns all nonzero eigenpairs of each positive semidefinite matrix, solved in parallel. None
// may have an implicit term. For a
// small dense matrix this is faster than compute_top_eigenpairs, but the error of every eigenvalue
// is relative to the largest one.
std::vector<Eigenpairs> compute_all_eigenpairs_of_each(std::span<const SymmetricOperator> matrices);

}  // namespace anchorpca
