#pragma once

#include <cstddef>
#include <vector>

#include "anchorpca/detail/groups.hpp"

namespace anchorpca {

struct Factorization {
  Codes codes;
  std::vector<Index> first_rows;  // The first row of each code, ascending.
};

// Assigns codes, in order of first appearance, to `count` keys of `size` bytes, `stride` bytes
// apart. Keys are equal if their bytes are.
Factorization factorize(const std::byte* keys, Index count, Index size, Index stride);

}  // namespace anchorpca
