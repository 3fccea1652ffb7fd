// Reads past runs from their folders.
#pragma once

#include "compiler/driver/support/Common.h"
#include "runtime/runs/Identity.h"
#include "runtime/runs/Recipe.h"
#include "runtime/runs/RunFiles.h"
#include "runtime/support/Json.h"
#include "runtime/train/MetricsLog.h"

#include <map>

namespace voltaic::driver {

using rt::Facts;
using rt::Json;

struct RunRecord {
  /// One process that trained the run. A resumed run has several.
  struct Process {
    int64_t fromStep, toStep;
    std::string started, place, command;
  };

  /// Throws if the folder has no manifest, or one that cannot be read.
  explicit RunRecord(const fs::path &folder);

  std::string name() const { return files.path().string(); }
  bool complete() const { return status == "finished" || status == "stopped_early"; }
  std::string shortFingerprint() const { return fingerprint.substr(0, 12); }
  /// `train.lr` and `lr` both name that setting.
  std::optional<std::string> setting(std::string_view settingName) const;
  /// Returns no lines if the run died before it made its log.
  std::vector<rt::LogLine> readLog() const;

  rt::RunFiles files;
  /// The run's manifest.json, from which the fields below are read.
  Json manifest;

  /// The status in the manifest, or `killed` if that says `running` and no process has the folder.
  std::string status;
  std::string error, fingerprint, model, started;
  int64_t step = 0, totalSteps = 0, skippedSteps = 0, seed = 0;
  double seconds = 0;
  std::string sourceName, sourceText;
  /// The working directory of the latest process.
  fs::path directory;
  std::optional<schema::RecipeT> recipe;
  rt::Identity identity;
  std::vector<std::string> dataFiles;
  std::vector<Process> processes;

  /// The settings of the `train` statement, then the script's variables and properties.
  Facts settings;
  /// Where each setting of the `train` statement came from, such as `--set` or `default`.
  std::map<std::string, std::string> origins;
  Facts data, versions, host;
  /// The final or latest values, under names such as `val loss`.
  std::vector<rt::Metric> metrics;
};

/// The name under which a run lists what `--set` calls `name`.
std::string_view listedName(std::string_view name);

/// Reads the run in the folder `name`, or else in the one so called in .voltaic/runs.
RunRecord openRun(const std::string &name);

/// Reads the run, and those of its script's later `train` statements.
std::vector<RunRecord> trainsOf(const std::string &name);

/// Reads each run in and below those folders once, or with no names all in .voltaic/runs. A run
/// that cannot be read is an error if it was named, and otherwise is left out with a warning.
std::vector<RunRecord> findRuns(const std::vector<std::string> &names);
/// As `findRuns`, but finding none is an error.
std::vector<RunRecord> requireRuns(const std::vector<std::string> &names);

/// The names of those facts, such as the settings, whose values are not the same in all the runs.
std::vector<std::string> varyingNames(const std::vector<RunRecord> &runs, Facts RunRecord::*facts);

/// The name of each metric that any of the runs has.
std::vector<std::string> metricNames(const std::vector<RunRecord> &runs);

/// Each run's path without the folders that all have in common.
std::vector<std::string> shortNames(const std::vector<RunRecord> &runs);

std::optional<std::string> valueOf(const Facts &facts, std::string_view name);
std::optional<double> valueOf(const std::vector<rt::Metric> &metrics, std::string_view name);

/// Appends the name unless it is there, so that names keep the order in which they were first met.
void addOnce(std::vector<std::string> &names, const std::string &name);

} // namespace voltaic::driver
