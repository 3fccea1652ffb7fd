#include "runtime/support/Cgroup.h"

#include <algorithm>
#include <fstream>
#include <string>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;

/// Lowers the limits to a cgroup's. For none, version 2 writes `max`, and 1 a -1 or a huge number.
void tighten(CgroupLimits &limits, const fs::path &group) {
  for (const char *file : {"memory.max", "memory.limit_in_bytes"})
    if (uint64_t bytes = 0; std::ifstream(group / file) >> bytes)
      limits.memoryBytes = std::min(limits.memoryBytes, bytes);

  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0)
    limits.processors = std::min(limits.processors, (quota + period - 1) / period);
}

/// A container may have its own cgroup mounted at the top, and still be told the host's path for
/// it. So the path is also tried without its leading folders.
void tightenAlong(CgroupLimits &limits, const fs::path &mount, const fs::path &path) {
  tighten(limits, mount);
  for (auto first = path.begin(); first != path.end(); ++first) {
    fs::path below;
    for (auto name = first; name != path.end(); ++name)
      below /= *name;
    if (std::error_code absent; !fs::is_directory(mount / below, absent))
      continue;
    for (; !below.empty(); below = below.parent_path())
      tighten(limits, mount / below);
    return;
  }
}

} // namespace

CgroupLimits readCgroupLimits(const fs::path &root) {
  const fs::path mounts = root / "sys/fs/cgroup";
  CgroupLimits limits;
  std::ifstream groups(root / "proc/self/cgroup");
  // A line is `ID:CONTROLLERS:PATH`, and that of version 2 names no controller.
  for (std::string id, controllers, line; std::getline(groups, id, ':') &&
                                          std::getline(groups, controllers, ':') &&
                                          std::getline(groups, line);) {
    const fs::path path = fs::path(line).lexically_normal().relative_path();
    if (controllers.empty())
      tightenAlong(limits, mounts, path);
    for (const std::string controller : {"cpu", "memory"})
      if (("," + controllers + ",").find("," + controller + ",") != std::string::npos)
        tightenAlong(limits, mounts / controller, path);
  }
  return limits;
}

} // namespace voltaic::rt
