// Questions about a dataset's description that the compiler and the runtime must answer alike.
#pragma once

#include "schema/manifest_generated.h"

#include <string_view>

namespace voltaic::schema {

/// A model's inputs: one field for each argument of `forward`.
using Fields = std::vector<FieldT>;

inline FieldT makeField(DType type, std::vector<int64_t> shape) {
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

inline PreprocessingT preprocessingOf(const DatasetT &dataset) {
  return dataset.preprocessing ? *dataset.preprocessing : PreprocessingT();
}

/// Whether the dataset's rows are windows into one long sequence.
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

/// The axis that a `statistics_axis` stands for, in rows of that rank.
inline int64_t statisticsAxis(size_t rank, int64_t axis) {
  if (axis >= 0)
    return axis;
  return rank >= 3 ? 0 : static_cast<int64_t>(rank) - 1;
}

/// The shape of the statistics for rows of `shape`, which it broadcasts against.
inline std::vector<int64_t> statisticsShape(std::vector<int64_t> shape, int64_t axis = -1) {
  const int64_t kept = statisticsAxis(shape.size(), axis);
  for (int64_t each = 0; each < std::ssize(shape); ++each)
    shape[each] = each == kept ? shape[each] : 1;
  return shape;
}

/// The shape of the ports that take an input's mean and deviation. It covers the default axis as
/// well as the chosen one, because stored weights may have their statistics along either.
inline std::vector<int64_t> statisticsPortShape(const FieldT &input) {
  std::vector<int64_t> shape = statisticsShape(input.shape);
  if (input.statistics_axis >= 0)
    shape.at(input.statistics_axis) = input.shape.at(input.statistics_axis);
  return shape;
}

/// The name under which `compute_data` returns input `index`. An index of -1 means the target.
inline std::string computedName(int64_t index, bool isTest) {
  return (isTest ? "test_" : "") + (index < 0 ? "targets" : "inputs." + std::to_string(index));
}

/// What fills a ragged input beyond the end of its sequence.
inline constexpr int32_t kPaddingToken = -1;

/// The sequence lengths that are compiled for. Rows of a fixed shape have one bucket, of length 0.
inline std::vector<int64_t> bucketsOf(const Fields &inputs) {
  return inputs.empty() || inputs.front().buckets.empty() ? std::vector<int64_t>{0}
                                                          : inputs.front().buckets;
}

inline bool isRagged(const Fields &inputs) { return bucketsOf(inputs).front() != 0; }

/// Whether each epoch of `rows` leaves out its short last batch.
inline bool dropsLastBatch(const TrainingT &training, bool takesWholeBatches, int64_t rows) {
  return training.last_batch == LastBatch::Dropped ||
         (training.last_batch == LastBatch::DroppedUnlessPadded && takesWholeBatches &&
          rows >= training.rows_per_step);
}

} // namespace voltaic::schema
