// Evaluates a model on the splits of a dataset.
#pragma once

#include "runtime/data/Repeats.h"
#include "runtime/step/BatchEntry.h"
#include "runtime/step/Metrics.h"

namespace voltaic::rt {

/// Runs the `evaluate` entries over every row of a split once, bucket by bucket. Where it pays, it
/// runs only the distinct rows, and adds up their terms as the entry would have for all.
class Evaluator {
public:
  /// `feeder` has the splits of `data`, and both must outlive it.
  Evaluator(Feeder &feeder, const Data &data, const schema::DatasetT &dataset, int64_t seed);
  Evaluator(const Evaluator &) = delete;

  /// `split` must be one of the data's.
  SplitMetrics evaluate(const Split &split, std::string name);
  /// Evaluates every split that has rows.
  std::vector<SplitMetrics> evaluateAll();

private:
  /// The rows of one split in one bucket.
  struct Part {
    BatchEntry *entry;
    Split rows;
    /// Repeats are looked for only in the first pass, since the training split may never have one.
    bool isSurveyed = false;
    std::optional<Repeats> repeats = {};
  };

  void take(const Call &call, int64_t rows);
  void addRepeated(const Call &call, const Repeats &repeats);

  const Data &data;
  schema::Dedup dedup;
  /// The entries, by the length of their bucket.
  std::map<int64_t, BatchEntry> entries;
  std::map<const Split *, std::vector<Part>> parts;
  std::optional<MetricSums> sums;
  /// While only distinct rows are run, the terms that each output has given. Otherwise it is empty.
  std::vector<std::vector<float>> terms;
};

} // namespace voltaic::rt
