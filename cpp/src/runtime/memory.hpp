#pragma once

#include "anchorpca/detail/errors.hpp"

namespace anchorpca {

// Whether `double_count` more doubles fit in the machine or its container.
bool fits_in_memory(double double_count);

// Throws OutOfMemory unless fits_in_memory(double_count).
// With overcommit, an allocation succeeds and the process is killed later, so jobs check first.
void require_memory(double double_count, const char* purpose);

}  // namespace anchorpca
