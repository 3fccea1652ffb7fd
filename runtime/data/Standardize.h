// The statistics behind `standardize`.
#pragma once

#include "runtime/data/Data.h"

namespace voltaic::rt {

/// Makes the first input f32 if none is, as for images that are stored as bytes.
void describeStandardizing(schema::DatasetT &dataset);

/// Sets the mean and deviation of each f32 input over `split`. A constant gets the deviation 1.
void measureStatistics(const Split &split, const schema::Fields &inputs,
                       schema::EncodingT &encoding);

/// Applies the encoding's statistics, if it has any, with the arithmetic of a training step.
void standardize(Rows &rows, const schema::Fields &inputs, const schema::EncodingT &encoding);

/// Throws unless the encoding's statistics, if it has any, have the sizes that `inputs` need.
void checkStatistics(const schema::Fields &inputs, const schema::EncodingT &encoding);

} // namespace voltaic::rt
