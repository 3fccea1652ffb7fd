// A dataset in memory.
#pragma once

#include "schema/manifest_generated.h"

#include <memory>
#include <string>
#include <vector>

namespace voltaic::rt {

struct Rows {
  int64_t count = 0;
  /// One of the two holds the inputs. Images stay bytes, and are scaled as a batch is gathered.
  std::vector<float> inputs;
  std::vector<uint8_t> pixels;
  /// One of the two holds the targets.
  std::vector<float> values;
  std::vector<int32_t> labels;
  std::vector<int32_t> tokens = {};
};

struct Split {
  std::shared_ptr<const Rows> rows;
  /// Which of the rows belong to it.
  std::vector<uint32_t> members;

  int64_t size() const { return std::ssize(members); }
};

struct Data {
  Split train, val, test;
  std::vector<std::string> warnings;

  /// SHA-256 of the decoded rows, whatever file format they came in.
  std::string hash() const;
};

/// Loads a dataset that `describeDataset` has filled in. Only synthetic data depends on `seed`.
Data loadData(const schema::DatasetT &dataset, int64_t seed);

} // namespace voltaic::rt
