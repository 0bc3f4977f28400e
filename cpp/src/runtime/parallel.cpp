#include "anchorpca/parallel.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <ctime>
#include <exception>
#include <limits>
#include <mutex>
#include <thread>

#include "runtime/fork.hpp"
#include "runtime/resources.hpp"
#include "runtime/task_recording.hpp"

namespace anchorpca {
namespace {

using Clock = std::chrono::steady_clock;

// A loop with fewer flops, a few tens of microseconds, finishes before a sleeping thread wakes up.
constexpr double kMinParallelFlops = 2e6;
constexpr auto kPollInterval = std::chrono::milliseconds(100);

// OpenMP's default thread count follows the affinity mask but ignores CPU quotas.
int get_quota_thread_limit() noexcept {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): runs once, while the library loads.
  const char* requested = std::getenv("OMP_NUM_THREADS");
  return requested != nullptr && *requested != '\0' ? std::numeric_limits<int>::max()
                                                    : get_cpu_quota();
}

const int quota_thread_limit = get_quota_thread_limit();
std::atomic<int> thread_limit = std::numeric_limits<int>::max();

// The state that the threads of one parallel loop share.
class ParallelLoopState {
 public:
  // Stores the current exception if `index` is the lowest failed index so far.
  void record_failure(Index index) {
    const std::scoped_lock lock(mutex_);
    if (index >= first_failed_index_) return;
    first_failed_index_ = index;
    error_ = std::current_exception();
  }
  bool has_failed_before(Index index) const { return first_failed_index_ < index; }
  void rethrow_failure() const {
    if (error_) std::rethrow_exception(error_);
  }

  std::atomic<Index> next_index = 0;

 private:
  std::atomic<Index> first_failed_index_ = std::numeric_limits<Index>::max();
  std::exception_ptr error_;
  std::mutex mutex_;
};

struct TaskCancelled : std::exception {};
// An interrupt takes precedence over the failure of any task.
constexpr Index kInterruptIndex = -1;

thread_local InterruptScope* interrupt_scope = nullptr;
thread_local ParallelLoopState* current_loop = nullptr;
thread_local Index current_index = 0;
thread_local bool is_waiting_for_delegate = false;
thread_local int recorded_worker_count = 0;  // 0 unless tasks are being recorded.
thread_local std::vector<std::vector<double>> recorded_loops;

double get_thread_cpu_seconds() {
#ifdef CLOCK_THREAD_CPUTIME_ID
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return to_double(time.tv_sec) + (1e-9 * to_double(time.tv_nsec));
#else
  return std::chrono::duration<double>(Clock::now().time_since_epoch()).count();
#endif
}

void run_worker_loop(ParallelLoopState& loop, Index count, FunctionRef<void(Index)> body) {
  current_loop = &loop;
  for (current_index = loop.next_index++; current_index < count;
       current_index = loop.next_index++) {
    try {
      check_interrupt();
      body(current_index);
    } catch (...) {
      loop.record_failure(current_index);
      break;
    }
  }
  current_loop = nullptr;
}

// Replaces OpenMP's spinning barrier, which does not poll for interrupts and starves a worker that
// runs on the same core while another library's threads occupy the other cores.
void wait_for_workers(ParallelLoopState& loop, FunctionRef<bool()> is_finished) {
  const auto start = Clock::now();
  while (!is_finished()) {
    try {
      check_interrupt();
    } catch (...) {
      loop.record_failure(kInterruptIndex);
    }
    if (Clock::now() - start < std::chrono::milliseconds(5)) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }
}

void run_openmp_region(ParallelLoopState& loop, int worker_count, FunctionRef<void()> run_worker) {
  std::atomic<int> finished_count = 0;
#pragma omp parallel num_threads(worker_count)
  {
    run_worker();
    ++finished_count;
    if (omp_get_thread_num() == 0) {
      const int team_size = omp_get_num_threads();
      wait_for_workers(loop, [&] { return finished_count == team_size; });
    }
  }
}

// The calling thread remains a worker and polls for interrupts. A delegate thread starts the OpenMP
// region of the other workers.
void run_delegated_region(ParallelLoopState& loop, int worker_count,
                          FunctionRef<void()> run_worker) {
  std::atomic<bool> is_region_finished = false;
  run_with_delegate_thread(
      [&] {
        run_openmp_region(loop, worker_count - 1, run_worker);
        is_region_finished = true;
      },
      [&] {
        run_worker();
        // A loop that the poll function starts must be serial, because the delegate is busy.
        is_waiting_for_delegate = true;
        wait_for_workers(loop, [&] { return is_region_finished.load(); });
        is_waiting_for_delegate = false;
      });
}

void run_recorded_region(ParallelLoopState& loop, Index count, FunctionRef<void(Index)> body) {
  std::vector<double> task_seconds(count);
  run_worker_loop(loop, count, [&](Index i) {
    const double start = get_thread_cpu_seconds();
    body(i);
    task_seconds[i] = get_thread_cpu_seconds() - start;
  });
  recorded_loops.push_back(std::move(task_seconds));
}

}  // namespace

void start_task_recording(int worker_count) {
  recorded_loops.clear();
  recorded_worker_count = std::max(worker_count, 1);
}

std::vector<std::vector<double>> stop_task_recording() {
  recorded_worker_count = 0;
  return std::exchange(recorded_loops, {});
}

int thread_count() {
  if (current_loop != nullptr || is_waiting_for_delegate || omp_in_parallel() != 0) return 1;
  if (recorded_worker_count > 0) return recorded_worker_count;
  return std::min({omp_get_max_threads(), quota_thread_limit, thread_limit.load()});
}

int limit_threads(int max_threads) { return thread_limit.exchange(std::max(max_threads, 1)); }

void parallel_for(Index count, double flops, FunctionRef<void(Index)> body) {
  if (flops < kMinParallelFlops) {
    for (Index i = 0; i < count; ++i) body(i);
    return;
  }
  const int worker_count = count > 1 ? thread_count() : 1;
  if (worker_count <= 1) {
    for (Index i = 0; i < count; ++i) {
      check_interrupt();
      body(i);
    }
    return;
  }
  ParallelLoopState loop;
  const auto run_worker = [&] { run_worker_loop(loop, count, body); };
  if (recorded_worker_count > 0) {
    run_recorded_region(loop, count, body);
  } else if (is_forked_thread()) {
    run_delegated_region(loop, worker_count, run_worker);
  } else {
    run_openmp_region(loop, worker_count, run_worker);
  }
  loop.rethrow_failure();
}

InterruptScope::InterruptScope(void (*poll)())
    : poll_(poll),
      next_poll_time_(Clock::now() + kPollInterval),
      outer_scope_(std::exchange(interrupt_scope, this)) {}

InterruptScope::~InterruptScope() { interrupt_scope = outer_scope_; }

void InterruptScope::poll_if_due() {
  const auto now = Clock::now();
  if (now < next_poll_time_) return;
  next_poll_time_ = now + kPollInterval;
  poll_();
}

void check_interrupt() {
  if (current_loop != nullptr && current_loop->has_failed_before(current_index)) {
    throw TaskCancelled();
  }
  if (interrupt_scope == nullptr) return;
  try {
    interrupt_scope->poll_if_due();
  } catch (...) {
    if (current_loop != nullptr) current_loop->record_failure(kInterruptIndex);
    throw;
  }
}

}  // namespace anchorpca
