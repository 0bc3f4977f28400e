#include "runtime/fork.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <memory>
#include <mutex>
#include <sstream>
#include <string>
#include <thread>
#include <tuple>

#ifndef _WIN32
#include <pthread.h>
#endif
#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace anchorpca {
namespace {

// A thread that runs one task at a time for the thread that owns it.
class DelegateThread {
 public:
  DelegateThread() : thread_([this] { run_tasks(); }) {}
  ~DelegateThread() {
    set_state(State::kStopping);
    thread_.join();
  }
  DelegateThread(const DelegateThread&) = delete;
  DelegateThread& operator=(const DelegateThread&) = delete;

  void run_concurrently(FunctionRef<void()> delegated_task, FunctionRef<void()> local_task) {
    task_ = &delegated_task;
    set_state(State::kRunning);
    local_task();
    wait_while(State::kRunning);
    task_ = nullptr;
  }

 private:
  enum class State : char { kIdle, kRunning, kStopping };

  // Consecutive parallel loops are often closer together than the latency of a wake-up.
  static constexpr auto kSpinDuration = std::chrono::microseconds(50);

  void set_state(State state) {
    const std::scoped_lock lock(mutex_);
    state_ = state;
    state_changed_.notify_one();
  }

  void wait_while(State state) {
    const auto spin_deadline = std::chrono::steady_clock::now() + kSpinDuration;
    while (std::chrono::steady_clock::now() < spin_deadline) {
      if (state_ != state) return;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    state_changed_.wait(lock, [&] { return state_ != state; });
  }

  void run_tasks() {
    for (wait_while(State::kIdle); state_ == State::kRunning; wait_while(State::kIdle)) {
      (*task_)();
      set_state(State::kIdle);
    }
  }

  const FunctionRef<void()>* task_ = nullptr;
  std::atomic<State> state_ = State::kIdle;
  std::mutex mutex_;
  std::condition_variable state_changed_;
  std::thread thread_;  // Declared last, because it reads the other members.
};

// Thread-local, so that the delegate exits with its owner and cannot keep the process alive.
std::unique_ptr<DelegateThread>& get_delegate_thread() {
  thread_local std::unique_ptr<DelegateThread> delegate_thread;
  return delegate_thread;
}

thread_local bool has_run_fork_handler = false;

#ifndef _WIN32
void handle_fork_in_child() {
  has_run_fork_handler = true;
  // The parent's delegate thread does not exist in the child and cannot be joined, so leak it.
  std::ignore = get_delegate_thread().release();
}

const int fork_handler_status = pthread_atfork(nullptr, nullptr, handle_fork_in_child);
#endif

// Detects a fork that preceded the registration of the handler. The OpenMP runtimes of other
// platforms reset themselves after a fork.
bool is_main_thread_of_forked_process() {
#ifdef __linux__
  if (syscall(SYS_gettid) != getpid()) return false;
  // The process flags are the seventh field after the parenthesized command name.
  std::string status;
  std::getline(std::ifstream("/proc/self/stat"), status, '\0');
  std::istringstream fields(status.substr(status.rfind(')') + 1));
  std::string ignored;
  for (int i = 0; i < 6; ++i) fields >> ignored;
  unsigned flags = 0;
  fields >> flags;
  // PF_FORKNOEXEC. If the flags are unavailable, assume a fork: delegation is always correct.
  constexpr unsigned kForkedWithoutExec = 0x40;
  return flags == 0 || (flags & kForkedWithoutExec) != 0;
#else
  return false;
#endif
}

}  // namespace

bool is_forked_thread() {
  thread_local const bool was_forked_before_first_call = is_main_thread_of_forked_process();
  return has_run_fork_handler || was_forked_before_first_call;
}

void run_with_delegate_thread(FunctionRef<void()> delegated_task, FunctionRef<void()> local_task) {
  auto& delegate_thread = get_delegate_thread();
  if (!delegate_thread) delegate_thread = std::make_unique<DelegateThread>();
  delegate_thread->run_concurrently(delegated_task, local_task);
}

}  // namespace anchorpca
