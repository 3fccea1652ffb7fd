// Writes past runs as CSV, as a Zarr store or as an HTML report.
#pragma once

#include "compiler/driver/history/RunRecord.h"

namespace voltaic::driver {

/// Returns one line for each line of each run's log, with the settings that differ between runs.
std::string toCsv(const std::vector<RunRecord> &runs);

/// Writes a file that was made from `runs`. It refuses to replace a file of a run, or their data.
void writeExport(const fs::path &output, std::string_view content,
                 const std::vector<RunRecord> &runs);

/// Writes the runs' logs as a Zarr store, which appears whole or not at all. `store` must not
/// exist. docs/reference/run-folder.md gives the layout.
void writeZarr(const fs::path &store, const std::vector<RunRecord> &runs);

/// Writes a page of curves and settings, by default to report.html, and returns its path.
fs::path writeReport(const fs::path &given, const std::vector<RunRecord> &runs);

} // namespace voltaic::driver
