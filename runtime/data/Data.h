// A dataset, ready to be cut into batches.
#pragma once

#include "runtime/abi/Fields.h"
#include "runtime/formats/Array.h"

#include <map>
#include <memory>

namespace voltaic::rt {

using Warnings = std::vector<std::string>;

/// What one port gets for row `r`: the `length` rows of `array` from `r + offset` on.
struct Feed {
  Feed() = default;
  explicit Feed(Array values) : array(std::make_shared<Array>(std::move(values))) {}

  std::shared_ptr<const Array> array;
  int64_t length = 1;
  int64_t offset = 0;
};

/// The content of one source.
struct Rows {
  /// The file, or else words for the data.
  std::string origin;
  std::vector<Feed> inputs;
  /// Has no array for inference.
  Feed target = {};
  /// Of a table: the line on which each row begins.
  std::vector<int64_t> lines = {};

  struct Place {
    uint32_t bucket;
    uint32_t row;
  };
  /// Ragged rows have two inputs: their lengths, and all their tokens end to end. Batches come from
  /// these padded copies instead, of which there is one for each bucket, even if it is empty.
  std::vector<std::shared_ptr<const Rows>> buckets = {};
  std::vector<Place> places = {};
  /// Of such a copy. Otherwise 0.
  int64_t paddedLength = 0;

  std::span<const int32_t> lengths() const {
    return std::get<std::vector<int32_t>>(inputs.front().array->values);
  }
  int64_t count() const { return inputs.front().array->rows(); }
  /// Such as `t.csv:7` or `row 6 of x.npy`.
  std::string describeRow(int64_t row) const;
};

/// A dataset's own rows, and those of its test split, which has no inputs if there is none.
struct Sources {
  Rows main;
  Rows test = {};
};

struct Split {
  std::shared_ptr<const Rows> rows;
  /// Which of the rows belong to it. With windows, the first rows of adjacent ones.
  std::vector<uint32_t> members;
  /// With windows: at how many rows one may begin, from the first member on.
  int64_t windowStarts = 0;

  int64_t size() const { return std::ssize(members); }
};

struct Data {
  Split train, val, test;
  /// The dataset's, with the statistics of the training split.
  schema::EncodingT encoding;
  Warnings warnings;

  /// SHA-256 of the decoded rows, whatever file format they came in.
  std::string hash() const;
};

/// The results of the entry `compute_data`, by name.
using ComputedArrays = std::map<std::string, Array>;

/// Loads a dataset that `describeDataset` has filled in. Only synthetic data depends on `seed`.
Data loadData(const schema::DatasetT &dataset, int64_t seed, ComputedArrays computed = {});

} // namespace voltaic::rt
