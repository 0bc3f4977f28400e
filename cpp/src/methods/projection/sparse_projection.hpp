#pragma once

#include "anchorpca/projection.hpp"

namespace anchorpca {

// `project` and `reconstruction_errors` for a sparse table. Products are taken in type Scalar.
template <class Scalar, class Result>
void project_sparse(const Table& rows, const Projection& projection, Result* scores);
Vector compute_sparse_reconstruction_errors(const Table& rows, const Projection& projection);

}  // namespace anchorpca
