// The flags that `voltaic` and `voltaic-rt` share.
#pragma once

#include "runtime/profile/Profile.h"
#include "runtime/train/Train.h"

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace voltaic::rt {

/// `--set`, `--config`, `--seed` and `--memory` as typed.
struct SettingFlags {
  std::vector<std::string> assignments;
  std::string config;
  std::optional<int64_t> seed;
  std::optional<int64_t> memory = {};
};

void addSettingFlags(CLI::App &command, SettingFlags &flags);
/// `--threads` and `--device`.
void addDeviceFlags(CLI::App &command, int &threads, std::optional<schema::Device> &device);
/// Those two, `--steps` and `--seconds`.
void addProfileFlags(CLI::App &command, ProfileOptions &options);
/// `--threads`, `--device`, `--run-dir`, `--resume`, `--stop-after`, `--on-metrics` and `--quiet`.
void addRunFlags(CLI::App &command, RunOptions &options);

CLI::Option *addThreadsFlag(CLI::App &command, int &threads);
CLI::Option *addWeightsFlag(CLI::App &command, std::filesystem::path &weights,
                            const std::string &help);
void addRanksFlag(CLI::App &command, int64_t &ranks);

/// A flag that takes a step's number.
void addStepFlag(CLI::App &command, const std::string &flag, int64_t &step,
                 const std::string &help);

/// Returns false if the words asked for help, which it has then printed. Throws `UsageError`.
bool parseWords(CLI::App &program, const std::vector<std::string> &words);

/// `cpu`, `cuda`, `gpu` (the same) or `auto`, in any case.
std::optional<schema::Device> parseDevice(std::string_view name);

struct Override {
  /// Such as `width` or `train.epochs`.
  std::string name;
  /// As typed. A YAML list becomes its items with spaces between, as in `layers 784 128 10`.
  std::string value;
  /// `--set`, or the config file's name.
  std::string origin;
  /// In the config file, or 0.
  int line = 0;
};

/// `train.epochs` or `train.steps`, each of which replaces the other.
inline bool isLength(std::string_view name) {
  return name == "train.epochs" || name == "train.steps";
}

struct Settings {
  /// Each name once: the command line wins over the config file, and the last `--set` wins.
  std::vector<Override> overrides;
  /// From `--seed`, else from the config file.
  std::optional<int64_t> seed;
  std::string seedOrigin = "--seed";
  /// From `--memory`, in bytes.
  std::optional<int64_t> memory;
  /// The config file's `program`, joined to that file's folder. Empty if there is none.
  std::filesystem::path program;
  /// The config file itself. May be empty.
  std::filesystem::path config;
};

/// Reads the config file, if any. A data file in it that exists beside it is made
/// absolute. Throws `UsageError` for a malformed `--set`, and `Error` for a bad file.
Settings resolveSettings(const SettingFlags &flags);

/// The artifact's program with `settings` applied, and with its data looked for beside the artifact
/// and then in the working directory. Throws `UsageError` for a setting that would change the code.
schema::ProgramT applySettings(const Artifact &artifact, const Settings &settings);

/// Throws, saying how to point at it, if a data file of an artifact's program is not there.
void requireDataFiles(const schema::DatasetT &dataset);

} // namespace voltaic::rt
