#pragma once

#include <span>
#include <vector>

#include "linalg/eigenpairs.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Whether `problem_count` eigenproblems for `count` eigenpairs, on `sum_count` different sums of
// `matrices`, are estimated to be faster in the joint span, including the change of basis.
bool should_use_joint_span(std::span<const SymmetricOperator> matrices, Index count,
                           Index sum_count, Index problem_count);

// Returns `spectra` with all vectors in the coordinates of one orthonormal basis of their joint
// span, which preserves their inner products. The vectors of spectra[0] ... spectra[e] have
// only as many leading coordinates as their number. The result is empty if that basis cannot be
// computed accurately.
std::vector<Eigenpairs> express_in_joint_span(std::span<const Eigenpairs> spectra);

}  // namespace anchorpca
