#pragma once

#include "tools/voltaic/runs/RunRecord.h"

namespace voltaic::driver {

/// Writes the runs' logs as a Zarr store, which appears whole or not at all. `store` must not
/// exist. docs/reference/run-folder.md gives the layout.
void writeZarr(const std::filesystem::path &store, const std::vector<RunRecord> &runs);

} // namespace voltaic::driver
