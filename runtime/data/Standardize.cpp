#include "runtime/data/Standardize.h"

#include "runtime/core/Artifact.h"
#include "runtime/core/Error.h"

#include <cmath>

namespace voltaic::rt {
namespace {

bool isFloat(const schema::FieldT &field) { return field.type == schema::ElementType::F32; }

/// Which of the statistics each element of an array belongs to.
struct Groups {
  explicit Groups(const schema::FieldT &field)
      : count(elementCount(schema::statisticsShape(field.shape))),
        run(field.shape.size() >= 3 ? elementCount(field.shape) / count : 1) {}

  int64_t of(int64_t element) const { return element / run % count; }

  int64_t count;
  int64_t run;
};

/// The mean of `term(value, group)` in each group.
template <typename Term>
std::vector<double> meanOver(const Split &split, const Feed &feed, Groups groups, Term term) {
  // Windows overlap, so their rows are counted once instead.
  const bool hasWindows = split.windowStarts > 0;
  const int64_t rows = hasWindows ? split.windowStarts + feed.length - 1 : split.size();
  const int64_t width = feed.array->rowWidth();
  std::vector<double> sums(groups.count);
  for (int64_t index = 0; index < rows; ++index) {
    const int64_t row = hasWindows ? split.members.front() + index : split.members[index];
    // Counting saves the two divisions of `of` for each element.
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

} // namespace

void describeStandardizing(schema::DatasetT &dataset) {
  if (std::ranges::any_of(schema::inputsOf(dataset), isFloat))
    return;
  if (dataset.kind != schema::DatasetKind::Arrays)
    fail("`standardize` needs inputs that are numbers, but `{}` has only tokens or ids",
         dataset.name);
  dataset.inputs.front()->type = schema::ElementType::F32;
}

void measureStatistics(const Split &split, const schema::Fields &inputs,
                       schema::EncodingT &encoding) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    auto &statistics = *encoding.statistics.emplace_back(std::make_unique<schema::StatisticsT>());
    if (!isFloat(inputs[index]))
      continue;
    const Feed &feed = split.rows->inputs[index];
    const Groups groups(inputs[index]);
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

void checkStatistics(const schema::Fields &inputs, const schema::EncodingT &encoding) {
  const auto fits = [](const schema::FieldT &input, const auto &statistics) {
    const int64_t count = isFloat(input) ? Groups(input).count : 0;
    return std::ssize(statistics->mean) == count && std::ssize(statistics->deviation) == count;
  };
  if (!encoding.statistics.empty() && !std::ranges::equal(inputs, encoding.statistics, fits))
    fail("the weights were trained on standardized inputs of another shape or type; declare the "
         "dataset as it was then");
}

void standardize(Rows &rows, const schema::Fields &inputs, const schema::EncodingT &encoding) {
  checkStatistics(inputs, encoding);
  for (size_t index = 0; index < encoding.statistics.size(); ++index) {
    if (!isFloat(inputs[index]))
      continue;
    const auto scale = [statistics = *encoding.statistics[index],
                        groups = Groups(inputs[index])](double value, int64_t element) {
      const int64_t group = groups.of(element);
      return (static_cast<float>(value) - statistics.mean[group]) / statistics.deviation[group];
    };
    std::shared_ptr<const Array> &array = rows.inputs[index].array;
    array = std::make_shared<Array>(converted<float>(array, scale));
  }
}

} // namespace voltaic::rt
