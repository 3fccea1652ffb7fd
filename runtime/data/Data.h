// A dataset, ready to be cut into batches.
#pragma once

#include "runtime/abi/Fields.h"
#include "runtime/exec/Rows.h"

#include <map>

namespace voltaic::rt {

using Warnings = std::vector<std::string>;

/// A dataset's own rows, and those of its test split, which has no inputs if there is none.
struct Sources {
  Rows main;
  Rows test = {};
};

struct Data {
  Split train, val, test;
  /// The dataset's preprocessing, with the statistics of the training split.
  schema::PreprocessingT preprocessing;
  Warnings warnings;

  std::vector<const Split *> splits() const { return {&train, &val, &test}; }
  /// SHA-256 of the decoded rows, whatever file format they came in.
  std::string hash() const;
};

/// The results of the entry `compute_data`, by name.
using ComputedArrays = std::map<std::string, Array>;

/// Loads a dataset that `describeDataset` has filled in. Only synthetic data depends on `seed`.
Data loadData(const schema::DatasetT &dataset, int64_t seed, ComputedArrays computed = {});

} // namespace voltaic::rt
