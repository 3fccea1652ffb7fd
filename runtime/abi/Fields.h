// What the compiler and the runtime must read alike in a dataset's description.
#pragma once

#include "schema/manifest_generated.h"

#include <string_view>

namespace voltaic::schema {

/// One for each argument of `forward`.
using Fields = std::vector<FieldT>;

inline FieldT makeField(ElementType type, std::vector<int64_t> shape) {
  FieldT field;
  field.type = type;
  field.shape = std::move(shape);
  return field;
}

inline FieldT &addInput(DatasetT &dataset, FieldT field) {
  return *dataset.inputs.emplace_back(std::make_unique<FieldT>(std::move(field)));
}

inline Fields inputsOf(const DatasetT &dataset) {
  Fields fields;
  for (const auto &input : dataset.inputs)
    fields.push_back(*input);
  return fields;
}

inline EncodingT encodingOf(const DatasetT &dataset) {
  return dataset.encoding ? *dataset.encoding : EncodingT();
}

/// Whether its rows are windows into one long sequence.
inline bool hasWindows(const DatasetT &dataset) {
  return dataset.context > 0 && dataset.kind != DatasetKind::Synthetic;
}

/// Calls `visit` with each path that the dataset names.
template <typename Dataset, typename Visit>
void forEachPath(Dataset &dataset, Visit visit) {
  const auto visitGiven = [&](auto &first, auto &second) {
    for (auto *path : {&first, &second})
      if (!path->empty())
        visit(*path);
  };
  visitGiven(dataset.source, dataset.test_source);
  for (auto &input : dataset.inputs)
    visitGiven(input->file, input->test_file);
  if (dataset.target)
    visitGiven(dataset.target->file, dataset.target->test_file);
}

/// The shape of the statistics for rows of `shape`, which it broadcasts against: one value for each
/// channel of an image, or else for each place on the last axis.
inline std::vector<int64_t> statisticsShape(std::vector<int64_t> shape) {
  const size_t kept = shape.size() >= 3 ? 0 : shape.size() - 1;
  for (size_t axis = 0; axis < shape.size(); ++axis)
    shape[axis] = axis == kept ? shape[axis] : 1;
  return shape;
}

/// The name of the result of `compute_data` that is input `index`, or with -1 the target.
inline std::string computedName(int64_t index, bool isTest) {
  return (isTest ? "test_" : "") + (index < 0 ? "targets" : "inputs." + std::to_string(index));
}

/// The entry that takes a batch of exactly `rows`, where `name` takes whole batches only.
inline std::string shortEntryName(std::string_view name, int64_t rows) {
  return std::string(name) + "." + std::to_string(rows);
}

} // namespace voltaic::schema
