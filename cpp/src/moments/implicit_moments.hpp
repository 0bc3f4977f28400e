#pragma once

#include <vector>

#include "anchorpca/moments.hpp"

namespace anchorpca {

// Returns moments of the form kImplicit. The memory that `data` views must outlive them.
std::vector<Moments> make_implicit_moments(const GroupedRows& data);

}  // namespace anchorpca
