// The entries that do the work of `train`, `evaluate` or `infer` for batches of other shapes.
#pragma once

#include "runtime/abi/Fields.h"

namespace voltaic::schema {

/// What fills a ragged input beyond the end of its sequence.
inline constexpr int32_t kPaddingToken = -1;

/// The lengths that there is code for. Rows of a fixed shape have one bucket, of the length 0.
inline std::vector<int64_t> bucketsOf(const Fields &inputs) {
  return inputs.empty() || inputs.front().buckets.empty() ? std::vector<int64_t>{0}
                                                          : inputs.front().buckets;
}

inline bool isRagged(const Fields &inputs) { return bucketsOf(inputs).front() != 0; }

/// The longest bucket has the plain name, since its entry can take any row.
inline std::string bucketEntryName(std::string_view name, const Fields &inputs, int64_t length) {
  return std::string(name) +
         (length == bucketsOf(inputs).back() ? "" : ".length" + std::to_string(length));
}

/// The batch sizes that a training step is compiled for, descending. With `dedup true` a step takes
/// the smallest that holds its distinct rows, which leaves the bits as they are.
inline std::vector<int64_t> stepSizesOf(const DatasetT &dataset, int64_t rowsPerStep) {
  // Each costs as much to compile as the first, and below these a step's time hardly falls.
  constexpr size_t kMostSizes = 5;
  constexpr int64_t kFewestRows = 4;
  std::vector<int64_t> sizes{rowsPerStep};
  while (dataset.dedup == Dedup::Training && sizes.size() < kMostSizes &&
         sizes.back() >= 2 * kFewestRows)
    sizes.push_back((sizes.back() + 1) / 2);
  return sizes;
}

/// `name` is that of the entry for all `rowsPerStep`.
inline std::string stepEntryName(const std::string &name, int64_t rows, int64_t rowsPerStep) {
  return rows == rowsPerStep ? name : name + ".rows" + std::to_string(rows);
}

} // namespace voltaic::schema
