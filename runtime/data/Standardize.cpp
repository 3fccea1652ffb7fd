#include "runtime/data/Standardize.h"

#include "runtime/support/Buffer.h"
#include "runtime/support/Error.h"

#include <cmath>
#include <utility>

namespace voltaic::rt {
namespace {

bool isFloat(const schema::FieldT &field) { return field.type == schema::DType::F32; }

/// Which of the statistics each element of an array belongs to.
struct Groups {
  Groups(const schema::FieldT &field, int64_t axis)
      : count(elementCount(schema::statisticsShape(field.shape, axis))),
        run(elementCount(
            std::span(field.shape).subspan(schema::statisticsAxis(field.shape.size(), axis) + 1))) {
  }

  int64_t of(int64_t element) const { return element / run % count; }

  int64_t count;
  int64_t run;
};

/// The mean of `term(value, group)` in each group.
template <typename Term>
std::vector<double> meanOver(const Split &split, const Feed &feed, Groups groups, Term term) {
  // Windows overlap, so each row is counted once instead of once for each window.
  const bool hasWindows = split.windowStarts > 0;
  const int64_t rows = hasWindows ? split.windowStarts + feed.length - 1 : split.size();
  const int64_t width = feed.array->rowWidth();
  std::vector<double> sums(groups.count);
  for (int64_t index = 0; index < rows; ++index) {
    const int64_t row = hasWindows ? split.members.front() + index : split.members[index];
    // Tracking the group as it goes avoids the two divisions of `Groups::of` for each element.
    int64_t group = groups.of(row * width);
    int64_t leftInRun = groups.run;
    feed.array->forEach(row * width, width, [&](double value, int64_t) {
      sums[group] += term(value, group);
      if (--leftInRun > 0)
        return;
      leftInRun = groups.run;
      group = group + 1 == groups.count ? 0 : group + 1;
    });
  }
  const int64_t terms = rows * width / groups.count;
  for (double &sum : sums)
    sum /= static_cast<double>(terms);
  return sums;
}

/// Returns the mean of each group whose differences f32 would lose, and 0 for the other groups. The
/// result is empty if no group needs an offset.
std::vector<float> chooseOffsets(const Array &array, Groups groups,
                                 const schema::StatisticsT &rounded) {
  // Rounding may move a number by this share of the deviation.
  constexpr double kTolerance = 0x1p-10;
  // Numbers that lie closer than this share of their size differ by the noise of f64 alone.
  constexpr double kNoise = 0x1p-44;
  bool mayBlur = false;
  for (int64_t group = 0; group < groups.count; ++group)
    // A deviation of 1 may stand for numbers that all round to the same.
    mayBlur |= rounded.mean[group] != 0 &&
               (rounded.deviation[group] == 1 ||
                std::abs(rounded.mean[group]) * 0x1p-23 > kTolerance * rounded.deviation[group]);
  if (!mayBlur || !(array.forEachUnrounded || array.isInteger()))
    return {};

  struct Spread {
    double least = INFINITY, most = -INFINITY, sum = 0, squares = 0, error = 0;
  };
  std::vector<Spread> spreads(groups.count);
  visitUnrounded(array, [&](double value, int64_t element) {
    const int64_t group = groups.of(element);
    Spread &spread = spreads[group];
    const double rest = value - rounded.mean[group];
    spread.least = std::min(spread.least, value);
    spread.most = std::max(spread.most, value);
    spread.sum += rest;
    spread.squares += rest * rest;
    spread.error = std::max(spread.error, std::abs(value - static_cast<float>(value)));
  });
  const double terms = static_cast<double>(array.size()) / static_cast<double>(groups.count);
  std::vector<float> offsets;
  for (int64_t group = 0; group < groups.count; ++group) {
    const Spread &spread = spreads[group];
    const double mean = spread.sum / terms;
    const double deviation = std::sqrt(std::max(spread.squares / terms - mean * mean, 0.0));
    if (spread.most - spread.least > kNoise * std::abs(spread.most) &&
        spread.error > kTolerance * deviation) {
      offsets.resize(groups.count);
      offsets[group] = rounded.mean[group];
    }
  }
  return offsets;
}

void subtractFromSplits(const schema::DatasetT &dataset, Data &data) {
  if (dataset.augments)
    fail(
        "`{}` has inputs, such as timestamps, whose differences are too small for f32 beside their "
        "size, and `augment` would get them rounded; subtract a constant from them in the file",
        dataset.name);
  for (Split *split : {&data.train, &data.test}) {
    if (!split->rows)
      continue;
    Rows rows = *split->rows;
    subtractOffsets(rows, schema::inputsOf(dataset), data.preprocessing);
    split->rows = std::make_shared<Rows>(std::move(rows));
  }
  data.val.rows = data.train.rows;
}

} // namespace

void describeStandardizing(schema::DatasetT &dataset) {
  dataset.keeps_digits = true;
  if (std::ranges::any_of(schema::inputsOf(dataset), isFloat))
    return;
  if (dataset.kind != schema::DatasetKind::Arrays)
    fail("`standardize` needs inputs that are numbers, but `{}` has only tokens or ids",
         dataset.name);
  dataset.inputs.front()->type = schema::DType::F32;
}

void measureStatistics(const Split &split, const schema::Fields &inputs,
                       schema::PreprocessingT &preprocessing) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    auto &statistics =
        *preprocessing.statistics.emplace_back(std::make_unique<schema::StatisticsT>());
    if (!isFloat(inputs[index]))
      continue;
    statistics.axis = inputs[index].statistics_axis;
    const Feed &feed = split.rows->inputs[index];
    const Groups groups(inputs[index], statistics.axis);
    const auto means = meanOver(split, feed, groups, [](double value, int64_t) { return value; });
    statistics.mean.assign(means.begin(), means.end());
    for (const double variance : meanOver(split, feed, groups, [&](double value, int64_t group) {
           return (value - means[group]) * (value - means[group]);
         })) {
      const auto deviation = static_cast<float>(std::sqrt(variance));
      statistics.deviation.push_back(std::isnormal(deviation) ? deviation : 1);
    }
  }
}

void prepareStandardizing(const schema::DatasetT &dataset, Data &data) {
  const schema::Fields inputs = schema::inputsOf(dataset);
  auto &statistics = data.preprocessing.statistics;
  const bool areGiven = !statistics.empty();
  if (!areGiven)
    measureStatistics(data.train, inputs, data.preprocessing);
  checkStatistics(inputs, data.preprocessing);
  for (size_t index = 0; !areGiven && dataset.keeps_digits && index < inputs.size(); ++index)
    if (isFloat(inputs[index]))
      statistics[index]->offset =
          chooseOffsets(*data.train.rows->inputs[index].array,
                        Groups(inputs[index], statistics[index]->axis), *statistics[index]);
  if (!hasOffsets(data.preprocessing))
    return;
  subtractFromSplits(dataset, data);
  if (areGiven)
    return;
  const auto rounded = std::exchange(statistics, {});
  measureStatistics(data.train, inputs, data.preprocessing);
  for (size_t index = 0; index < inputs.size(); ++index)
    statistics[index]->offset = rounded[index]->offset;
}

bool hasOffsets(const schema::PreprocessingT &preprocessing) {
  return std::ranges::any_of(preprocessing.statistics,
                             [](const auto &input) { return !input->offset.empty(); });
}

void subtractOffsets(Rows &rows, const schema::Fields &inputs,
                     const schema::PreprocessingT &preprocessing) {
  for (size_t index = 0; index < preprocessing.statistics.size(); ++index) {
    const schema::StatisticsT &statistics = *preprocessing.statistics[index];
    if (statistics.offset.empty())
      continue;
    std::shared_ptr<const Array> &array = rows.inputs[index].array;
    requireMemory(array->size() * sizeof(float), rows.origin);
    std::vector<float> rests(array->size());
    const Groups groups(inputs[index], statistics.axis);
    visitUnrounded(*array, [&](double value, int64_t element) {
      rests[element] = static_cast<float>(value - statistics.offset[groups.of(element)]);
    });
    array = std::make_shared<Array>(Array{array->shape, std::move(rests)});
  }
}

std::vector<float> spreadOver(const std::vector<int64_t> &shape, const std::vector<float> &values,
                              int64_t axis) {
  const schema::FieldT field = schema::makeField(schema::DType::F32, shape);
  if (axis >= std::ssize(shape) || Groups(field, axis).count != std::ssize(values))
    fail("the weights were trained on standardized inputs of another shape, or with another "
         "`standardize_axis`; give them their inputs as they were then");
  const Groups groups(field, axis);
  std::vector<float> spread(elementCount(shape));
  for (int64_t element = 0; element < std::ssize(spread); ++element)
    spread[element] = values[groups.of(element)];
  return spread;
}

void keepUnrounded(Array &array, std::vector<double> numbers) {
  array.forEachUnrounded = [kept = std::make_shared<const std::vector<double>>(std::move(numbers))](
                               const Array::Visit &visit) {
    for (int64_t index = 0; index < std::ssize(*kept); ++index)
      visit((*kept)[index], index);
  };
}

void visitUnrounded(const Array &array, const Array::Visit &visit) {
  if (array.forEachUnrounded)
    array.forEachUnrounded(visit);
  else
    array.forEach(0, array.size(), visit);
}

void checkStatistics(const schema::Fields &inputs, const schema::PreprocessingT &preprocessing) {
  const auto fits = [](const schema::FieldT &input, const auto &statistics) {
    if (statistics->axis >= std::ssize(input.shape))
      return false;
    const int64_t count = isFloat(input) ? Groups(input, statistics->axis).count : 0;
    return std::ssize(statistics->mean) == count && std::ssize(statistics->deviation) == count;
  };
  if (!preprocessing.statistics.empty() &&
      !std::ranges::equal(inputs, preprocessing.statistics, fits))
    fail("the weights were trained on standardized inputs of another shape or type; declare the "
         "dataset as it was then");
}

void standardize(Rows &rows, const schema::Fields &inputs,
                 const schema::PreprocessingT &preprocessing) {
  checkStatistics(inputs, preprocessing);
  subtractOffsets(rows, inputs, preprocessing);
  for (size_t index = 0; index < preprocessing.statistics.size(); ++index) {
    if (!isFloat(inputs[index]))
      continue;
    const auto scale = [statistics = *preprocessing.statistics[index],
                        groups = Groups(inputs[index], preprocessing.statistics[index]->axis)](
                           double value, int64_t element) {
      const int64_t group = groups.of(element);
      return (static_cast<float>(value) - statistics.mean[group]) / statistics.deviation[group];
    };
    std::shared_ptr<const Array> &array = rows.inputs[index].array;
    array = std::make_shared<Array>(converted<float>(array, scale));
  }
}

void bindStatistics(Call &call, const schema::PreprocessingT &preprocessing) {
  for (size_t index = 0; index < preprocessing.statistics.size(); ++index) {
    const auto bind = [&](schema::Role role, const std::vector<float> &values) {
      if (const auto port = call.findInput(role, std::to_string(index)))
        std::ranges::copy(spreadOver(call.entry().inputs[*port]->shape, values,
                                     preprocessing.statistics[index]->axis),
                          call.input<float>(*port).begin());
    };
    bind(schema::Role::InputMean, preprocessing.statistics[index]->mean);
    bind(schema::Role::InputDeviation, preprocessing.statistics[index]->deviation);
  }
}

} // namespace voltaic::rt
