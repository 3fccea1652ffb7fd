// Which rows or windows are for training, for validation and for testing.
#pragma once

#include "runtime/data/Data.h"

namespace voltaic::rt {

/// The sizes that `makeSplits` will give the three splits.
std::vector<int64_t> countSplits(const schema::DatasetT &dataset, Warnings &warnings);

/// Also turns the feeds into windows, and the input into the target, as the dataset says.
void makeSplits(const schema::DatasetT &dataset, Sources sources, Data &data);

} // namespace voltaic::rt
