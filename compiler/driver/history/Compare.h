// Finds what differs between two runs.
#pragma once

#include "compiler/driver/history/RunRecord.h"

namespace voltaic::driver {

/// Compares the `train` statements of two runs in order. The section `source` is a list of changed
/// lines. Every other section maps each name whose values differ to both of them.
Json compareRuns(const std::vector<RunRecord> &first, const std::vector<RunRecord> &second);

} // namespace voltaic::driver
