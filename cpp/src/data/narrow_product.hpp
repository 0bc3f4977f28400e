#pragma once

#include "anchorpca/detail/table.hpp"

namespace anchorpca {

// Writes (x - center)' * weights for each row x without packing, which would cost more than so few
// products. Returns false and writes nothing unless `weights` has few columns and the table is
// floating-point.
template <class Result>
bool multiply_narrow(const Table& table, ConstVectorRef center, ConstMatrixRef weights,
                     Result* results);

}  // namespace anchorpca
