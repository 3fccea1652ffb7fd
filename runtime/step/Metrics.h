#pragma once

#include <nlohmann/json_fwd.hpp>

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

/// To about four digits.
std::string showMetric(double value);

/// Such as `test loss 0.3312 accuracy 0.8841`.
std::string toText(const SplitMetrics &metrics);

/// Such as `{"test": {"loss": 0.3312}}`.
nlohmann::ordered_json metricsToJson(const std::vector<SplitMetrics> &splits);

/// Prints a line for each split to stdout, or one line of JSON.
void printMetrics(const std::vector<SplitMetrics> &splits, bool json);

} // namespace voltaic::rt
