// The commands that read past runs. Each throws `rt::Error` if it fails.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace voltaic::driver {

struct RunsOptions {
  /// Folders, or names in .voltaic/runs.
  std::vector<std::string> runs;
  std::vector<std::string> groupBy;
  /// Empty leaves it to the command.
  std::filesystem::path output;
  /// `csv` or `zarr`. Empty leaves it to the output's extension.
  std::string format;
  bool json = false;
};

void listRuns(const RunsOptions &options);
void showRun(const RunsOptions &options);
void diffRuns(const RunsOptions &options);
void exportRuns(const RunsOptions &options);
void reportRuns(const RunsOptions &options);

} // namespace voltaic::driver
