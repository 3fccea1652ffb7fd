// Writes a script's model in a form that is used without the compiler, or shows a stage on the way.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"

namespace voltaic::driver {

struct PackageOptions {
  /// Selects the model, as for `CompilationUnit::select`.
  std::string model;
  /// The CPU target defaults to `portable`.
  TargetOptions target;
  /// The GPU architecture to add code for, or 0 to follow the script's `device`.
  int cudaArchitecture = 0;
  /// It may be empty only for a stage, which is then returned instead.
  fs::path output;
  /// If given, this one of `stageNames` is written in place of a library.
  std::string stage;
  /// Whether to write a program that holds the runtime, in place of a library.
  bool makesProgram = false;
  /// The weights to embed, the rule for Make to write, and the config file. Each may be empty.
  fs::path weights, depfile, config;
};

/// The stages that can be shown, in the pipeline's order.
const std::vector<std::string> &stageNames();

/// Writes a library with its C header, a program, or a stage. Returns the text of a stage that has
/// no output file, and otherwise nothing.
std::string writePackage(CompilationUnit &unit, const PackageOptions &options, const Log &log);

/// Returns a PyTorch program that infers as the model does, and writes it unless `output` is empty.
std::string exportToPyTorch(CompilationUnit &unit, const std::string &model, const fs::path &output,
                            const Log &log);

} // namespace voltaic::driver
