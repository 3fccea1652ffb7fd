#pragma once

#include <string>
#include <vector>

namespace voltaic::rt {

struct Metric {
  std::string name;
  double value = 0;
};

struct SplitMetrics {
  /// `train`, `val` or `test`.
  std::string split;
  std::vector<Metric> metrics;
};

/// Such as `test loss 0.3312 accuracy 0.8841`.
std::string toText(const SplitMetrics &metrics);

/// A line of metrics.jsonl, with its newline.
std::string toLogLine(const SplitMetrics &metrics, int64_t step, int64_t epoch);

/// Prints a line for each split to stdout, or one line of JSON.
void printMetrics(const std::vector<SplitMetrics> &splits, bool json);

} // namespace voltaic::rt
