#pragma once

// GNU OpenMP keeps one thread pool per thread that starts parallel regions. After fork(), the
// forking thread still refers to its pool, but the pool's threads do not exist in the child, so its
// next parallel region deadlocks. A thread created in the child gets a new pool.

#include "anchorpca/parallel.hpp"

namespace anchorpca {

// Returns true if the calling thread may have been created by fork(), even before this library was
// loaded. Such a thread must not start an OpenMP region.
bool is_forked_thread();

// Runs `delegated_task` on a persistent thread that was created in this process, and `local_task`
// concurrently on the calling thread. Returns when both have finished. Neither task may throw.
void run_with_delegate_thread(FunctionRef<void()> delegated_task, FunctionRef<void()> local_task);

}  // namespace anchorpca
