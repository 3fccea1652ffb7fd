// The limits that a container, a systemd unit or a cluster's scheduler puts on this process.
#pragma once

#include <cstdint>
#include <filesystem>

namespace voltaic::rt {

/// A limit that is not set has the largest value of its type.
struct CgroupLimits {
  uint64_t memoryBytes = UINT64_MAX;
  /// The CPU quota, rounded up to whole processors.
  int64_t processors = INT64_MAX;
};

/// The tightest limits of the process's cgroups, of version 1 or 2, and of their ancestors.
/// `root` is the folder that holds `proc` and `sys`.
CgroupLimits readCgroupLimits(const std::filesystem::path &root = "/");

} // namespace voltaic::rt
