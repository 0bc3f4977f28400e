#pragma once

#include <stdexcept>
#include <string>

#include "anchorpca/detail/precision.hpp"

namespace anchorpca::bindings {

inline Precision parse_precision(const std::string& name) {
  if (name == "auto") return Precision::kAuto;
  if (name == "double") return Precision::kDouble;
  if (name == "single") return Precision::kSingle;
  throw std::invalid_argument("precision must be 'auto', 'double' or 'single', got '" + name +
                              "'.");
}

inline const char* get_precision_name(Precision used) {
  return used == Precision::kSingle ? "single" : "double";
}

}  // namespace anchorpca::bindings
