#pragma once

#include "linalg/eigenpairs.hpp"

namespace anchorpca {

// Makes the columns from `first` on orthonormal, to each other and to the orthonormal ones before.
// A column that depends linearly on earlier ones is replaced by an arbitrary direction.
void orthonormalize(MatrixRef columns, Index first = 0);

// Returns the first `count` eigenvectors, or all if there are fewer. Tied ones get the basis that
// is closest to the coordinate axes, so that it does not depend on rounding.
Matrix canonicalize_eigenvectors(const Eigenpairs& pairs, Index count);

// Appends orthonormal columns, chosen in the same way, until there are `count`.
Matrix complete_basis(Matrix basis, Index count);

// Returns an arbitrary orthonormal basis of the complement of the orthonormal `basis`.
Matrix compute_orthogonal_complement(ConstMatrixRef basis);

// In each column, makes the first entry within 1e-8 of the largest magnitude positive.
void fix_signs(MatrixRef columns);

}  // namespace anchorpca
