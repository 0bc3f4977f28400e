#include "runtime/resources.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <limits>
#include <optional>
#include <sstream>
#include <string>
#include <vector>

#ifdef _WIN32
#include <windows.h>
#else
#include <unistd.h>
#endif

namespace anchorpca {
namespace {

constexpr double kUnlimited = std::numeric_limits<double>::infinity();

// Returns nullopt if the file is missing or does not start with a number, as with "max".
std::optional<double> read_first_number(const std::string& path) {
  if (double value = 0; std::ifstream(path) >> value) return value;
  return std::nullopt;
}

// Returns the number that follows `key` in a file of "key value" lines.
std::optional<double> read_keyed_number(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string token; file >> token;) {
    if (double value = 0; token == key && file >> value) return value;
  }
  return std::nullopt;
}

bool contains_list_item(const std::string& comma_separated, const std::string& item) {
  return ("," + comma_separated + ",").find("," + item + ",") != std::string::npos;
}

// Decodes the octal escapes of mountinfo, such as \040 for a space. "/" becomes "".
std::string decode_mount_path(const std::string& field) {
  std::string path;
  for (std::size_t i = 0; i < field.size(); ++i) {
    if (field[i] == '\\' && i + 3 < field.size()) {
      path += static_cast<char>(((field[i + 1] - '0') * 64) + ((field[i + 2] - '0') * 8) +
                                (field[i + 3] - '0'));
      i += 3;
    } else {
      path += field[i];
    }
  }
  return path == "/" ? "" : path;
}

struct CgroupMembership {
  std::string path;  // Empty for the root cgroup.
  bool is_v2 = false;
};

// Parses the "id:controllers:path" lines of /proc/self/cgroup. A controller belongs to the v2
// hierarchy, whose controller list is empty, unless a v1 hierarchy lists it.
std::optional<CgroupMembership> find_cgroup(const std::string& root_directory,
                                            const std::string& controller) {
  std::optional<CgroupMembership> membership;
  std::ifstream file(root_directory + "/proc/self/cgroup");
  std::string hierarchy_id;
  std::string controllers;
  std::string path;
  while (std::getline(file, hierarchy_id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    if (path == "/") path.clear();
    if (contains_list_item(controllers, controller)) return CgroupMembership{.path = path};
    if (controllers.empty()) membership = CgroupMembership{.path = path, .is_v2 = true};
  }
  return membership;
}

// Returns the directories, each with a trailing slash, of the process's cgroup for `controller`
// and of all its mounted ancestors.
std::vector<std::string> list_cgroup_directories(const std::string& root_directory,
                                                 const std::string& controller) {
  std::vector<std::string> directories;
  const auto cgroup = find_cgroup(root_directory, controller);
  if (!cgroup) return directories;
  std::ifstream mountinfo(root_directory + "/proc/self/mountinfo");
  for (std::string line; std::getline(mountinfo, line);) {
    // Format: id parent device root mount-point options [tags] - type source super-options
    const std::size_t separator = line.find(" - ");
    if (separator == std::string::npos) continue;
    std::string type;
    std::istringstream(line.substr(separator + 3)) >> type;
    const std::string super_options = line.substr(line.rfind(' ') + 1);
    const bool is_match = cgroup->is_v2
                              ? type == "cgroup2"
                              : type == "cgroup" && contains_list_item(super_options, controller);
    if (!is_match) continue;

    std::string ignored;
    std::string mount_root;
    std::string mount_point;
    std::istringstream(line) >> ignored >> ignored >> ignored >> mount_root >> mount_point;
    mount_root = decode_mount_path(mount_root);
    // A container can mount a subtree of the hierarchy, which may not contain this process.
    const std::string path = cgroup->path + "/";
    if (!path.starts_with(mount_root + "/")) continue;
    const std::string relative_path = path.substr(mount_root.size());
    if (relative_path.starts_with("/../")) continue;
    const std::string mount_directory = root_directory + decode_mount_path(mount_point);
    for (std::size_t end = 0; end != std::string::npos; end = relative_path.find('/', end + 1)) {
      directories.push_back(mount_directory + relative_path.substr(0, end + 1));
    }
  }
  return directories;
}

// The kernel reclaims page cache before it enforces a limit, so page cache does not count as usage.
// The active and inactive file lists exclude tmpfs and shared memory, which cannot be dropped.
double read_cgroup_available_bytes(const std::string& directory) {
  const auto read_statistic = [&](const char* key, double fallback = 0) {
    return read_keyed_number(directory + "memory.stat", key).value_or(fallback);
  };
  const auto subtract_usage = [&](double limit, const char* usage_file, double reclaimable) {
    const double usage = read_first_number(directory + usage_file).value_or(0);
    return std::max(limit - std::max(usage - reclaimable, 0.0), 0.0);
  };
  if (const auto limit = read_first_number(directory + "memory.max")) {
    return subtract_usage(*limit, "memory.current",
                          read_statistic("active_file") + read_statistic("inactive_file") +
                              read_statistic("slab_reclaimable"));
  }
  if (const auto limit = read_first_number(directory + "memory.limit_in_bytes")) {
    // hierarchical_memory_limit includes the ancestors that are not mounted.
    return subtract_usage(
        std::min(*limit, read_statistic("hierarchical_memory_limit", kUnlimited)),
        "memory.usage_in_bytes",
        read_statistic("total_active_file") + read_statistic("total_inactive_file"));
  }
  return kUnlimited;
}

double read_cgroup_cpu_quota(const std::string& directory) {
  double quota = 0;
  double period = 0;
  if (!(std::ifstream(directory + "cpu.max") >> quota >> period)) {
    quota = read_first_number(directory + "cpu.cfs_quota_us").value_or(0);
    period = read_first_number(directory + "cpu.cfs_period_us").value_or(0);
  }
  return quota > 0 && period > 0 ? quota / period : kUnlimited;
}

double read_system_available_bytes([[maybe_unused]] const std::string& root_directory) {
#ifdef _WIN32
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof(status);
  GlobalMemoryStatusEx(&status);
  return static_cast<double>(status.ullAvailPageFile);
#else
  const std::string path = root_directory + "/proc/meminfo";
  if (const auto available_kib = read_keyed_number(path, "MemAvailable:")) {
    return (*available_kib + read_keyed_number(path, "SwapFree:").value_or(0)) * 1024;
  }
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
#endif
}

}  // namespace

double get_available_bytes(const std::string& root_directory) {
  double available_bytes = read_system_available_bytes(root_directory);
  for (const std::string& directory : list_cgroup_directories(root_directory, "memory")) {
    available_bytes = std::min(available_bytes, read_cgroup_available_bytes(directory));
  }
  return available_bytes;
}

int get_cpu_quota(const std::string& root_directory) {
  double quota = std::numeric_limits<int>::max();
  for (const std::string& directory : list_cgroup_directories(root_directory, "cpu")) {
    quota = std::min(quota, read_cgroup_cpu_quota(directory));
  }
  return static_cast<int>(std::ceil(quota));
}

}  // namespace anchorpca
