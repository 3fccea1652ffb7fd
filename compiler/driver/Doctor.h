// Finds out what this machine offers Voltaic, and what is wrong with it.
#pragma once

#include <string>
#include <vector>

namespace voltaic::driver {

struct Finding {
  enum class Status {
    Ok,
    /// Something optional is not there.
    Absent,
    /// Something is there, or is asked for, but will not work.
    Warning,
    /// Nothing can be trained.
    Error,
  };

  std::string name;
  Status status = Status::Ok;
  std::string detail;
  /// The remedy is empty if there is nothing to do.
  std::string remedy = {};
};

/// It downloads nothing, and writes only what the GPU's known-answer check keeps in the cache.
std::vector<Finding> examineMachine();

/// Returns the best CPU target that this machine runs, or an empty name if there is none.
std::string bestCpuTarget();

} // namespace voltaic::driver
