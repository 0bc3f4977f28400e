#include "gil.hpp"

#include <pybind11/pybind11.h>

namespace anchorpca::bindings {
namespace {

thread_local PyThreadState* released_state = nullptr;

void raise_pending_signal() {
  const ScopedGilAcquire guard;
  if (PyErr_CheckSignals() != 0) throw pybind11::error_already_set();
}

}  // namespace

ScopedGilRelease::ScopedGilRelease() : interrupts_(raise_pending_signal) {
  released_state = PyEval_SaveThread();
}
ScopedGilRelease::~ScopedGilRelease() { PyEval_RestoreThread(released_state); }

ScopedGilAcquire::ScopedGilAcquire() { PyEval_RestoreThread(released_state); }
ScopedGilAcquire::~ScopedGilAcquire() { released_state = PyEval_SaveThread(); }

}  // namespace anchorpca::bindings
