// The commands of `voltaic`, which call the driver and print what it returns.
#pragma once

#include "compiler/driver/Bench.h"
#include "compiler/driver/Sweep.h"
#include "compiler/driver/Verify.h"
#include "runtime/cli/Flags.h"
#include "tools/voltaic/Output.h"

namespace voltaic::cli {

using namespace driver;

/// The values of all flags. Each command reads those that Main.cpp gives it.
struct Flags {
  /// Returns a log on stderr, which shows no progress under `--json`.
  Log log() const { return {.quiet = json}; }
  /// Reads the script in `file`, to be evaluated with `settings`.
  CompilationUnit readScript() const;

  /// The file from the command line, or else from the config file.
  fs::path file;
  rt::Settings settings;
  bool json = false, quiet = false;
  std::string model;
  TargetOptions target;
  int64_t ranks = 1;
  fs::path output, weights;

  // `run`, `check` and `doctor`.
  ScriptOptions run;
  std::vector<std::string> sweeps;
  bool readsStdin = false, strict = false;
  // `compile` and `explain`.
  std::optional<std::string> cuda;
  std::string emit, entry;
  bool makesProgram = false;
  fs::path depfile;
  // `bench`, `profile` and `verify`.
  BenchOptions bench;
  rt::ProfileOptions profile;
  VerifyOptions verify;
  // `sparsify`.
  std::string pattern, sparsity;
  std::vector<std::string> only, skip;
  // `runs` and `report`.
  std::vector<std::string> runs, groupBy;
  std::string format;
};

frontend::Options frontendOptions(const rt::Settings &settings, int64_t ranks = 1);

/// Makes every combination of the `--sweep NAME=A,B,C` flags, with the last changing fastest. A
/// comma inside brackets or quotes is part of its value.
Sweep parseSweep(const Flags &flags);

/// A command fails by throwing `rt::Error` or `ErrorsReported`.
using Command = void(const Flags &);
Command initCommand, extractCommand, doctorCommand, versionCommand;
Command runCommand, verifyCommand, checkCommand, infoCommand, explainCommand;
Command compileCommand, compileTrainCommand, exportPyCommand, sparsifyCommand;
Command benchCommand, profileCommand;
Command listRunsCommand, showRunCommand, diffRunsCommand, exportRunsCommand, reportCommand;

} // namespace voltaic::cli
