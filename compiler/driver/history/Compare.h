// Compares past runs: two in detail, or many by the mean and deviation of each metric.
#pragma once

#include "compiler/driver/history/RunRecord.h"

namespace voltaic::driver {

/// Compares the `train` statements of two runs in order. The section `source` is a list of changed
/// lines. Every other section maps each name whose values differ to both of them.
Json compareRuns(const std::vector<RunRecord> &first, const std::vector<RunRecord> &second);

struct Spread {
  size_t count = 0;
  double mean = 0;
  /// The sample standard deviation, which is NaN for a single run.
  double deviation = 0;
};

struct RunGroup {
  /// The `train` statements of a script measure different things, so they never share a group.
  int64_t statement = 1;
  /// The value that these runs have for each of the settings that they were grouped by.
  std::vector<std::optional<std::string>> values;
  std::vector<const RunRecord *> runs;

  /// Returns nothing if none of the runs has the metric.
  std::optional<Spread> spreadOf(const std::string &metric) const;
};

/// Sorts the groups by their values, and leaves out incomplete runs with a warning. Throws if no
/// run has one of the settings.
std::vector<RunGroup> groupRuns(const std::vector<RunRecord> &runs,
                                const std::vector<std::string> &settings);

} // namespace voltaic::driver
