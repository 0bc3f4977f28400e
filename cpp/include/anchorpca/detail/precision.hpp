#pragma once

#include <cstdint>

namespace anchorpca {

// The floating-point format of the products over the rows. kAuto selects single precision only for
// input that is float32 or narrower. Values outside float32's range always select double precision.
enum class Precision : std::uint8_t { kAuto, kDouble, kSingle };

}  // namespace anchorpca
