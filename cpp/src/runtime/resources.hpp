#pragma once

// Resource limits of this process. On Linux they come from its cgroup (v1 or v2) and the ancestors
// of that cgroup. `root_directory` is prefixed to every path under /proc and /sys.

#include <string>

namespace anchorpca {

// Returns the number of bytes that the process can still use: the minimum of the system's available
// memory plus free swap and, for each cgroup, its limit minus its non-reclaimable usage.
double get_available_bytes(const std::string& root_directory = "");

// Returns the smallest CPU quota in cores, rounded up, or INT_MAX if there is no quota.
int get_cpu_quota(const std::string& root_directory = "");

}  // namespace anchorpca
