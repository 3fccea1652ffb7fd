// Synthetic and XOR data.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/data/Describe.h"

namespace voltaic::rt {

void describeGenerated(schema::DatasetT &dataset, const DatasetHints &hints);
Rows generateRows(const schema::DatasetT &dataset, int64_t seed);

} // namespace voltaic::rt
