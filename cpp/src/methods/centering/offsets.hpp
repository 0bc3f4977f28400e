#pragma once

#include "anchorpca/detail/groups.hpp"

namespace anchorpca {

// Writes each row of the one table of `data`, minus the first half of its group's column of
// `offsets` and then plus the second half, in row-major order. Throws InputFault at an invalid
// value, or at a result that overflows Scalar.
template <class Scalar>
void subtract_group_offsets(const GroupedRows& data, ConstMatrixRef offsets, Scalar* results);

}  // namespace anchorpca
