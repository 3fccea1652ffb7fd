// Answers questions about what a script will do, by reading its statements.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"

namespace voltaic::driver {

/// A weight as one of the script's `train` statements has left it.
struct TrainedWeight {
  int64_t trainIndex = 0;
  /// Its name in the model that was trained.
  std::string name;
};

/// Returns, by name, those starting weights of a `train` that an earlier `train` has produced. It
/// follows weights through shared layers, and through files that the script saves and loads again.
std::map<std::string, TrainedWeight> inheritedWeights(const frontend::Script &script,
                                                      int64_t trainIndex);

/// A library has one model and no statements, so its manifest lists what the statements before its
/// `train` would give that model. This fills in `loads` and `trained_earlier` of `program`, which
/// describes `compiled`. With `keepsPaths`, the loads also say where each file is on this machine.
void listLoads(const frontend::Script &script, const LoweredProgram &compiled, bool keepsPaths,
               schema::ProgramT &program);

/// Returns `given` unless that is empty. Otherwise it returns the file of the script's last `load`
/// into the model if that file has masks, and else an empty path.
fs::path weightsToEmbed(const frontend::Script &script, const LoweredProgram &lowered,
                        const fs::path &given, const Log &log);

/// Returns a guard that protects every file that the script reads.
rt::OutputGuard guardAllInputs(const CompilationUnit &unit);

} // namespace voltaic::driver
