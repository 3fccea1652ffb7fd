// The combinations that `--sweep` asks for.
#pragma once

#include "runtime/cli/Flags.h"

namespace voltaic::driver {

struct SweepAxis {
  std::string name;
  std::vector<std::string> values;
};

struct SweepPoint {
  /// Such as `width=64,seed=1`.
  std::string label;
  rt::Settings settings;
};

/// Reads each `NAME=A,B,C`. A comma inside brackets or quotes is part of its value.
/// Throws `rt::UsageError`, as does `combine`.
std::vector<SweepAxis> parseSweeps(const std::vector<std::string> &flags);

/// Every combination, on top of `base`. The last axis changes fastest.
std::vector<SweepPoint> combine(const std::vector<SweepAxis> &axes, const rt::Settings &base);

} // namespace voltaic::driver
