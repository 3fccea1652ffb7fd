// Checks a script's statements without running them, to find the faults that would otherwise show
// only after its training.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"
#include "runtime/formats/Tensor.h"

namespace voltaic::driver {

/// The weights that a dry run has read for the script's first `load`, which need no second reading.
struct FirstLoad {
  /// It is null if there is none, or if a `train` comes first and has better use for the memory.
  const Statement *statement = nullptr;
  rt::Weights weights;
};

/// Adds a diagnostic for each file that cannot be read or written, for weights that do not suit
/// their model, and for initial weights that would replace trained ones. Files in `runDir` pass, as
/// training may make them. `replacesFiles` is false if the script's outputs go to another folder.
FirstLoad dryRun(CompilationUnit &unit, const fs::path &runDir = {}, bool replacesFiles = true);

/// Adds every diagnostic that shows without training: from evaluation, planning and a dry run.
void checkScript(CompilationUnit &unit);

} // namespace voltaic::driver
