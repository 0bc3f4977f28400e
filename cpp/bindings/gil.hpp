#pragma once

#include "anchorpca/parallel.hpp"

namespace anchorpca::bindings {

// Releases the GIL, and lets Ctrl-C cancel the core.
class ScopedGilRelease {
 public:
  ScopedGilRelease();
  ~ScopedGilRelease();
  ScopedGilRelease(const ScopedGilRelease&) = delete;
  ScopedGilRelease& operator=(const ScopedGilRelease&) = delete;

 private:
  InterruptScope interrupts_;
};

// Acquires the GIL for a callback during the lifetime of a ScopedGilRelease.
class ScopedGilAcquire {
 public:
  ScopedGilAcquire();
  ~ScopedGilAcquire();
  ScopedGilAcquire(const ScopedGilAcquire&) = delete;
  ScopedGilAcquire& operator=(const ScopedGilAcquire&) = delete;
};

template <class Function>
auto call_without_gil(const Function& function) {
  const ScopedGilRelease guard;
  return function();
}

}  // namespace anchorpca::bindings
