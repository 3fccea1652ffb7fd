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

} // namespace voltaic::rt
