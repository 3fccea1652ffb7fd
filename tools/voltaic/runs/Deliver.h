#pragma once

#include "tools/voltaic/runs/RunRecord.h"

namespace voltaic::driver {

/// Writes what was made from `runs` to `output`, or to stdout if that is empty. Refuses to replace
/// a file of a run, or the runs' data.
void deliver(std::string_view content, const std::filesystem::path &output,
             const std::vector<RunRecord> &runs);

} // namespace voltaic::driver
