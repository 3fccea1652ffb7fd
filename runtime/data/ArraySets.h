// Datasets given as `inputs` and `targets`: array files, or tensors that the script computes.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/data/Describe.h"

namespace voltaic::rt {

void describeArrays(schema::DatasetT &dataset, const DatasetHints &hints);
Sources readArrays(const schema::DatasetT &dataset, ComputedArrays &computed);

} // namespace voltaic::rt
