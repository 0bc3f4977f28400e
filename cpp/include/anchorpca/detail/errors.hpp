#pragma once

#include <new>
#include <stdexcept>
#include <string>

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// The location of invalid input. Negative members do not apply.
struct Place {
  Index group = -1;
  Index row = -1;
  Index column = -1;
};

// Invalid input. The location is separate from the message, so that callers can use their labels.
class InputFault : public std::invalid_argument {
 public:
  InputFault(const std::string& cause, Place place) : std::invalid_argument(cause), place_(place) {}
  Place place() const { return place_; }

 private:
  Place place_;
};

// Returns function(). An InputFault that it throws is attributed to `group`, or to none if -1.
template <class Function>
auto attribute_faults_to_group(Index group, const Function& function) {
  try {
    return function();
  } catch (const InputFault& fault) {
    throw InputFault(fault.what(), {group, fault.place().row, fault.place().column});
  }
}

class OutOfMemory : public std::bad_alloc {
 public:
  explicit OutOfMemory(const std::string& message) : message_(message) {}
  const char* what() const noexcept override { return message_.what(); }

 private:
  std::runtime_error message_;  // Unlike a string, it copies without throwing.
};

}  // namespace anchorpca
