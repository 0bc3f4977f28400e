#pragma once

#include <stdexcept>

namespace anchorpca {

// A fit was given single-precision moments whose rounding error would change its result too much.
// Accumulate them again with Precision::kDouble.
class InsufficientPrecision : public std::runtime_error {
 public:
  InsufficientPrecision()
      : std::runtime_error("The single-precision moments are too inaccurate for this fit.") {}
};

}  // namespace anchorpca
