// The commands of `voltaic`. Each returns its exit code, or throws `rt::Error`.
#pragma once

#include "runtime/cli/Flags.h"

namespace voltaic::driver {

constexpr int kSuccess = 0;
constexpr int kFailure = 1;
constexpr int kBadUsage = 2;

/// `--kernels` and `--tune`.
struct KernelFlags {
  schema::Kernels kernels = schema::Kernels::Voltaic;
  bool tunes = false;
  /// To tune for, in the commands that run nothing else. 0 is the default number.
  int threads = 0;
};

/// What every command that reads a file is given.
struct Input {
  /// From the command line, or else from the config file.
  std::filesystem::path file;
  rt::Settings settings;
  bool json = false;
  KernelFlags kernelFlags = {};
  int64_t ranks = 1;
};

/// Which of a script's models to compile, and for what.
struct Selection {
  /// May be empty if the choice is plain.
  std::string model;
  /// Empty leaves the choice to the command.
  std::string cpuTarget;
};

struct ScriptOptions : rt::RunOptions {
  bool checksNumerics = false;
};

struct CompileOptions {
  Selection selection;
  /// Empty means beside the source, with `defaultExtension`.
  std::filesystem::path output;
  std::string defaultExtension;
  /// The stage to print in place of writing an artifact.
  std::string emit;
  /// The value of `--cuda`.
  std::optional<std::string> cuda;
  /// A program that holds the runtime, in place of a library.
  bool makesProgram = false;
  /// To embed. May be empty.
  std::filesystem::path weights;
  /// May be empty.
  std::filesystem::path depfile;
};

struct BenchOptions {
  Selection selection;
  int threads = 0;
  /// Overrides the script's.
  std::optional<schema::Device> device;
  int64_t warmupSteps = 10;
  double seconds = 2;
  /// If given, inference with these is timed in place of training.
  std::filesystem::path weights;
};

struct ExplainOptions {
  Selection selection;
  /// Empty means `train`, or `infer` for a model that is not trained.
  std::string entry;
  /// If given, they are embedded, and the default entry is `predict`.
  std::filesystem::path weights;
};

struct ExportOptions {
  /// May be empty if the choice is plain.
  std::string model;
  /// Empty means stdout.
  std::filesystem::path output;
};

int run(const Input &input, const ScriptOptions &options);
/// Runs the script once for each combination of the `--sweep` flags.
int sweep(const Input &input, const ScriptOptions &options, const std::vector<std::string> &flags);
/// With `readsStdin`, that stands for the file's text, as an editor has it before saving.
int check(const Input &input, bool quiet, bool readsStdin);
int info(const Input &input);
int compile(const Input &input, const CompileOptions &options);
int bench(const Input &input, const BenchOptions &options);
int profile(const Input &input, const Selection &selection, rt::ProfileOptions options);
int explainPlan(const Input &input, const ExplainOptions &options);
int exportPy(const Input &input, const ExportOptions &options);
int version(bool json);

/// What `--cuda` means when it has no value.
std::string defaultArchitectureName();

/// What `--emit` takes, in the pipeline's order.
const std::vector<std::string> &stageNames();

} // namespace voltaic::driver
