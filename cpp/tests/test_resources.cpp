// Memory limits and CPU quotas, read from fake /proc and /sys trees.

#ifdef __linux__

#include <doctest/doctest.h>

#include <climits>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "runtime/resources.hpp"

namespace anchorpca::tests {
namespace {

using Files = std::map<std::string, std::string>;
using Cgroups = std::map<std::string, Files>;  // By directory under /sys/fs/cgroup.
using Statistics = std::map<std::string, std::int64_t>;

constexpr std::int64_t kGib = std::int64_t{1} << 30;
constexpr std::int64_t kSystemBytes = 72 * kGib;
constexpr std::int64_t kUnlimited = -1;
constexpr const char* kV2Mounts =
    "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
    "30 22 0:26 / /sys/fs/cgroup rw,nosuid shared:9 master:2 - cgroup2 cgroup2 rw,nsdelegate\n";
constexpr const char* kHybridMounts =
    "31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n"
    "32 30 0:28 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "33 30 0:29 / /sys/fs/cgroup/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "34 30 0:30 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n";

void check_limits(const std::string& membership, const std::string& mounts, const Cgroups& cgroups,
                  std::int64_t expected_bytes, int expected_quota = INT_MAX) {
  std::string root = std::filesystem::temp_directory_path() / "anchorpca-XXXXXX";
  REQUIRE(mkdtemp(root.data()) != nullptr);
  const auto write_file = [&](const std::filesystem::path& path, const std::string& text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write_file("proc/meminfo",
             "MemTotal: 134217728 kB\nMemAvailable: 67108864 kB\nSwapFree: 8388608 kB\n");
  write_file("proc/self/cgroup", membership);
  write_file("proc/self/mountinfo", mounts);
  for (const auto& [directory, files] : cgroups) {
    for (const auto& [name, text] : files)
      write_file(std::filesystem::path("sys/fs/cgroup") / directory / name, text + "\n");
  }
  CHECK(get_available_bytes(root) == static_cast<double>(expected_bytes));
  CHECK(get_cpu_quota(root) == expected_quota);
  std::filesystem::remove_all(root);
}

std::string format_statistics(const Statistics& statistics) {
  std::string text;
  for (const auto& [name, value] : statistics)
    text.append(name).append(" ").append(std::to_string(value)).append("\n");
  return text;
}

Files make_v2_files(std::int64_t limit, std::int64_t usage, const std::string& cpu_max = "",
                    const Statistics& statistics = {}) {
  Files files{{"memory.max", limit == kUnlimited ? "max" : std::to_string(limit)},
              {"memory.current", std::to_string(usage)},
              {"memory.stat", format_statistics(statistics)}};
  if (!cpu_max.empty()) files["cpu.max"] = cpu_max;
  return files;
}

Files make_v1_memory(std::int64_t limit, std::int64_t usage, const Statistics& statistics = {}) {
  return {{"memory.limit_in_bytes", std::to_string(limit)},
          {"memory.usage_in_bytes", std::to_string(usage)},
          {"memory.stat", format_statistics(statistics)}};
}

Files make_v1_quota(int quota) {
  return {{"cpu.cfs_quota_us", std::to_string(quota)}, {"cpu.cfs_period_us", "100000"}};
}

TEST_CASE("unlimited cgroups give the system memory and no quota") {
  check_limits("0::/job\n", kV2Mounts, {{"job", make_v2_files(kUnlimited, kGib, "max 100000")}},
               kSystemBytes);
}

TEST_CASE("v2 limits apply from every ancestor but not from a sibling") {
  for (const char* limited : {"", "slice", "slice/job:7", "slice/job:7/step"}) {
    Cgroups cgroups{{"slice/job:7/step", make_v2_files(kUnlimited, kGib, "max 100000")},
                    {"slice/job:7", make_v2_files(16 * kGib, kGib, "800000 100000")},
                    {"slice/sibling", make_v2_files(kGib, 0, "100000 100000")}};
    cgroups[limited] = make_v2_files(4 * kGib, kGib, "125000 50000");
    check_limits("0::/slice/job:7/step\n", kV2Mounts, cgroups, 3 * kGib, 3);
  }
}

TEST_CASE("an ancestor with a higher limit can have less memory available") {
  check_limits("0::/a/b\n", kV2Mounts,
               {{"a", make_v2_files(32 * kGib, 31 * kGib)}, {"a/b", make_v2_files(8 * kGib, kGib)}},
               kGib);
}

TEST_CASE("page cache is available but shared memory is not") {
  const Statistics statistics{{"file", 5 * kGib},          {"shmem", 2 * kGib},
                              {"inactive_file", 2 * kGib}, {"active_file", kGib},
                              {"anon", 2 * kGib},          {"slab_reclaimable", kGib}};
  check_limits("0::/\n", kV2Mounts, {{"", make_v2_files(8 * kGib, 8 * kGib, "", statistics)}},
               4 * kGib);
}

TEST_CASE("usage above the limit gives zero bytes and a small quota one core") {
  check_limits("0::/\n", kV2Mounts, {{"", make_v2_files(kGib, 2 * kGib, "1000 100000")}}, 0, 1);
}

TEST_CASE("v1 controllers use their own paths in a hybrid hierarchy") {
  const Statistics page_cache{
      {"active_file", 0}, {"total_active_file", kGib}, {"total_inactive_file", 2 * kGib}};
  const Cgroups cgroups{{"memory/slurm/job", make_v1_memory(8 * kGib, 5 * kGib, page_cache)},
                        {"memory/slurm/job/step", make_v1_memory(9223372036854771712, kGib)},
                        {"cpu,cpuacct/user", make_v1_quota(400'000)},
                        {"cpu,cpuacct/user/job", make_v1_quota(-1)},
                        {"cpu,cpuacct/other", make_v1_quota(100'000)}};
  check_limits("5:cpuset:/other\n4:memory:/slurm/job/step\n3:cpu,cpuacct:/user/job\n0::/x\n",
               kHybridMounts, cgroups, 6 * kGib, 4);
}

TEST_CASE("a mounted subtree with escaped names is resolved") {
  check_limits("4:memory:/pod\\x2d1/task\n",
               "9 8 0:3 /pod\\134x2d1 /sys/fs/cgroup/my\\040memory ro - cgroup cgroup rw,memory\n",
               {{"my memory/task", make_v1_memory(4 * kGib, kGib)}}, 3 * kGib);
}

TEST_CASE("v1 includes the limit of an ancestor that is not mounted") {
  check_limits(
      "4:memory:/pod/task\n",
      "9 8 0:3 /pod/task /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory\n",
      {{"memory", make_v1_memory(32 * kGib, kGib, {{"hierarchical_memory_limit", 4 * kGib}})}},
      3 * kGib);
}

TEST_CASE("a mount that does not contain the process is ignored") {
  const Cgroups cgroups{{"", make_v2_files(kGib, 0)}};
  check_limits("0::/job2\n", "9 8 0:3 /job /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n", cgroups,
               kSystemBytes);
  check_limits("0::/../job\n", "9 8 0:3 / /sys/fs/cgroup ro - cgroup2 cgroup2 rw\n", cgroups,
               kSystemBytes);
}

TEST_CASE("missing and malformed files impose no limit") {
  const Files files{{"memory.max", ""}, {"cpu.max", "100000 0"}};
  for (const char* membership : {"", "invalid", "0::/\n", "0::/missing\n"})
    check_limits(membership, std::string("invalid\n - \n") + kV2Mounts, {{"", files}},
                 kSystemBytes);
}

}  // namespace
}  // namespace anchorpca::tests

#endif
