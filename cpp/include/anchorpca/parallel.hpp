#pragma once

#include <chrono>
#include <utility>

#include "anchorpca/detail/types.hpp"

namespace anchorpca {

// A non-owning reference to a callable; unlike std::function it never allocates.
template <class Signature>
class FunctionRef;

template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
  FunctionRef(const Callable& callable)
      : callable_(&callable), call_([](const void* target, Args... args) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Args>(args)...);
        }) {}
  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

// Runs body(0) ... body(count - 1), in parallel if `flops` (the estimated multiply-adds of the
// whole loop) outweighs the cost of waking threads. Nested loops are serial. If several tasks
// throw, the exception of the lowest index is rethrown, as in a serial loop.
void parallel_for(Index count, double flops, FunctionRef<void(Index)> body);

// Returns the maximum number of threads for a parallel_for on the calling thread.
int thread_count();

// Sets a process-wide upper bound, at least 1, on thread_count(). Returns the bound that it
// replaces; pass that value to restore it.
int limit_threads(int max_threads);

// During its lifetime, long computations started on this thread call `poll` on this thread about
// ten times per second. An exception from `poll` cancels the computation and reaches its caller.
class InterruptScope {
 public:
  explicit InterruptScope(void (*poll)());
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  void poll_if_due();

 private:
  void (*poll_)();
  std::chrono::steady_clock::time_point next_poll_time_;
  InterruptScope* outer_scope_;
};

// Throws if the computation is cancelled. Called by parallel_for and by long serial loops.
void check_interrupt();

}  // namespace anchorpca
