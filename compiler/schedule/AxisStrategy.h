// What the planner does with one axis of the work, for `voltaic explain`.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace voltaic::schedule {

struct AxisStrategy {
  /// The name of the axis, such as `batch`.
  std::string axis;
  /// The strategy in one word, such as `whole`, `chunks` or `scan`.
  std::string strategy;
  /// The strategy as users read it, such as `4 chunks of 256 rows`.
  std::string choice;
  std::string reason;
  /// The numbers that decided it, by their names in JSON.
  std::vector<std::pair<std::string, int64_t>> sizes = {};
};

} // namespace voltaic::schedule
