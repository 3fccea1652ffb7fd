// The statistics behind `standardize`.
#pragma once

#include "runtime/data/Data.h"

namespace voltaic::rt {

/// Makes the first input f32 if none is, as for images that are stored as bytes.
void describeStandardizing(schema::DatasetT &dataset);

/// Sets the mean and deviation of each f32 input over `split`. A constant gets the deviation 1.
void measureStatistics(const Split &split, const schema::Fields &inputs,
                       schema::PreprocessingT &preprocessing);

/// Measures the statistics of `data` unless it has them already, and subtracts their offsets from
/// its rows. The compiled step applies the mean and the deviation.
void prepareStandardizing(const schema::DatasetT &dataset, Data &data);

bool hasOffsets(const schema::PreprocessingT &preprocessing);
/// The statistics must fit `inputs`.
void subtractOffsets(Rows &rows, const schema::Fields &inputs,
                     const schema::PreprocessingT &preprocessing);

/// Lets `standardize` see the numbers that the array's elements are rounded from.
void keepUnrounded(Array &array, std::vector<double> numbers);
/// Visits the unrounded numbers if the array has them, and otherwise its elements.
void visitUnrounded(const Array &array, const Array::Visit &visit);

/// Broadcasts statistics along `axis` to a tensor of `shape`. Throws if their sizes disagree.
std::vector<float> spreadOver(const std::vector<int64_t> &shape, const std::vector<float> &values,
                              int64_t axis);

/// Applies the statistics, if there are any, with the same arithmetic as a training step.
void standardize(Rows &rows, const schema::Fields &inputs,
                 const schema::PreprocessingT &preprocessing);

/// Throws unless the statistics, if there are any, have the sizes that `inputs` need.
void checkStatistics(const schema::Fields &inputs, const schema::PreprocessingT &preprocessing);

/// Sets the InputMean and InputDeviation ports, with which a step standardizes its own batch.
void bindStatistics(Call &call, const schema::PreprocessingT &preprocessing);

} // namespace voltaic::rt
