// One pass of evaluation.
#pragma once

#include "runtime/data/Repeats.h"
#include "runtime/step/Stepper.h"

namespace voltaic::rt {

/// Runs the `evaluate` entries over every row of a split once, bucket by bucket. Where it pays, it
/// runs only the distinct rows, and adds up their terms as the entry would have for all.
class Evaluator {
public:
  /// `feeder` has the splits of `data`, and both must outlive it.
  Evaluator(const Feeder &feeder, const Data &data, const schema::DatasetT &dataset, int64_t seed);
  Evaluator(const Evaluator &) = delete;

  /// `split` is one of the data's.
  SplitMetrics evaluate(const Split &split, std::string name);
  /// Every split that has rows.
  std::vector<SplitMetrics> evaluateAll();

private:
  /// The rows of one split in one bucket.
  struct Part {
    BatchEntry *entry;
    Split rows;
    /// They are looked for in the first pass, since the training split may never have one.
    bool isSurveyed = false;
    std::optional<Repeats> repeats = {};
  };

  void take(const Call &call, int64_t rows);
  void addRepeated(const Call &call, const Repeats &repeats);

  const Data &data;
  schema::Dedup dedup;
  /// By the length of the bucket.
  std::map<int64_t, BatchEntry> entries;
  std::map<const Split *, std::vector<Part>> parts;
  std::optional<MetricSums> sums;
  /// While distinct rows are run: what each output has given for them so far. Else empty.
  std::vector<std::vector<float>> terms;
};

} // namespace voltaic::rt
