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
/// Adds `--threads` and `--device`.
void addDeviceFlags(CLI::App &command, int &threads, std::optional<schema::Device> &device);
/// Adds the device flags, `--steps` and `--seconds`.
void addProfileFlags(CLI::App &command, ProfileOptions &options);
/// Adds the device flags, `--run-dir`, `--resume`, `--stop-after`, `--on-metrics` and `--quiet`.
void addRunFlags(CLI::App &command, RunOptions &options);

CLI::Option *addThreadsFlag(CLI::App &command, int &threads);
CLI::Option *addWeightsFlag(CLI::App &command, std::filesystem::path &weights,
                            const std::string &help);
void addRanksFlag(CLI::App &command, int64_t &ranks);

void addStepFlag(CLI::App &command, const std::string &flag, int64_t &step,
                 const std::string &help);

/// Returns false if the words asked for help, which it has then printed. Throws `UsageError`.
bool parseWords(CLI::App &program, const std::vector<std::string> &words);

/// Accepts `cpu`, `cuda` (or `gpu`) and `auto`, in any letter case.
std::optional<schema::Device> parseDevice(std::string_view name);

struct Override {
  /// The name of a variable or a property, such as `width` or `train.epochs`.
  std::string name;
  /// The value as typed. A YAML list is joined with spaces, as in `784 128 10`.
  std::string value;
  /// The origin is `--set`, or the config file's name.
  std::string origin;
  /// The line in the config file, or 0.
  int line = 0;
};

/// Whether the name is `train.epochs` or `train.steps`, each of which replaces the other.
inline bool isLength(std::string_view name) {
  return name == "train.epochs" || name == "train.steps";
}

struct Settings {
  /// Each name appears once: the command line wins over the config file, and the last `--set` wins.
  std::vector<Override> overrides;
  /// The seed of `--seed`, or else that of the config file.
  std::optional<int64_t> seed;
  std::string seedOrigin = "--seed";
  /// The budget of `--memory`, in bytes.
  std::optional<int64_t> memory;
  /// The config file's `program`, joined to that file's folder. Empty if there is none.
  std::filesystem::path program;
  std::filesystem::path config;
};

/// Reads the config file, if any, and resolves data files that lie beside it. Throws `UsageError`
/// for a malformed `--set`, and `Error` for a bad file.
Settings resolveSettings(const SettingFlags &flags);

/// The artifact's program with `settings` applied, and with its data looked for beside the artifact
/// and then in the working directory. Throws `UsageError` for a setting that would change the code.
schema::ProgramT applySettings(const Artifact &artifact, const Settings &settings);

/// Throws, saying which `--set` gives its path, if one of the dataset's files is missing.
void requireDataFiles(const schema::DatasetT &dataset);

} // namespace voltaic::rt
