// The format of metrics.jsonl.
#pragma once

#include "runtime/step/Metrics.h"

#include <filesystem>

namespace voltaic::rt {

struct LogLine : SplitMetrics {
  int64_t step = 0;
  int64_t epoch = 0;
};

/// The result ends in a newline. A value that is not finite becomes `null`.
std::string toJsonLine(const LogLine &line);

/// Reads `null` as NaN. A last line with no newline was torn by a crash, and is left out. Throws
/// at a damaged line, unless `skipsDamage`.
std::vector<LogLine> readMetricsLog(const std::filesystem::path &file, bool skipsDamage = false);

} // namespace voltaic::rt
