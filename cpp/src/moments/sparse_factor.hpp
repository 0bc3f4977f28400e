#pragma once

#include "data/group_rows.hpp"
#include "kernels/sparse_pack.hpp"
#include "linalg/symmetric_operator.hpp"

namespace anchorpca {

// Returns the factor diag(weights) * X' of the group's scatter, where X is its centered rows. It
// holds a copy of the stored entries in column order, unless the columns can be read in place.
// `entry_counts` holds the number of packed entries of each column.
ImplicitFactor make_sparse_factor(const GroupRows& group, const SparseCentering& centering,
                                  const Vector& entry_counts, const Vector& weights);

}  // namespace anchorpca
