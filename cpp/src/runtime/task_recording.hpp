#pragma once

#include <vector>

namespace anchorpca {

// Until stop_task_recording, the calling thread partitions its work as for `worker_count` threads,
// runs the tasks of each parallel loop serially, and records their CPU times.
void start_task_recording(int worker_count);

// Returns the CPU seconds of each task of each parallel loop, in order.
std::vector<std::vector<double>> stop_task_recording();

}  // namespace anchorpca
