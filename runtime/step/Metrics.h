// Metrics: how they are summed over batches, and how they are shown.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

namespace voltaic::rt {

class Call;

struct Metric {
  std::string name;
  double value = 0;
};

struct SplitMetrics {
  /// `train`, `val` or `test`.
  std::string split;
  std::vector<Metric> metrics;
};

/// The metrics of one entry, added up over its calls.
class MetricSums {
public:
  struct Mean {
    std::string name;
    double sum = 0;
    double weight = 0;
  };

  explicit MetricSums(const Call &call);

  /// Adds the outputs of that call, or of a specialization of its entry for another batch shape.
  void add(const Call &finished);
  /// Returns the means that have any weight and the latest records, and resets the sums.
  SplitMetrics take(std::string split);
  /// Returns the loss of that one call.
  Mean lossIn(const Call &finished) const;

  std::vector<Mean> means;
  /// The values that the latest call recorded, such as `lr`, in the order of their ports.
  std::vector<float> records;

private:
  const Call &call;
  /// The sum port and the weight port of each mean.
  std::vector<std::pair<size_t, size_t>> ports;
  std::vector<size_t> recordPorts;
};

/// Returns the value of the metric `loss`, or NaN if there is none.
double lossOf(const SplitMetrics &metrics);

/// Formats a value to about four digits.
std::string showMetric(double value);
/// Formats a split's metrics, as in `test loss 0.3312 accuracy 0.8841`.
std::string toText(const SplitMetrics &metrics);
/// Gives an object such as `{"test": {"loss": 0.3312}}`.
nlohmann::ordered_json metricsToJson(const std::vector<SplitMetrics> &splits);
/// Prints a line for each split to stdout, or one line of JSON.
void printMetrics(const std::vector<SplitMetrics> &splits, bool json);

} // namespace voltaic::rt
