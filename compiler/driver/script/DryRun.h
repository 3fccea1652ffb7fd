// Checks a script's statements without running them, to find the faults that would otherwise show
// only after its training.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"

namespace voltaic::driver {

/// Adds a diagnostic for each file that cannot be read or written, for weights that do not suit
/// their model, and for initial weights that would replace trained ones. Files in `runDir` pass, as
/// training may make them. `replacesFiles` is false if the script's outputs go to another folder.
void dryRun(CompilationUnit &unit, const fs::path &runDir = {}, bool replacesFiles = true);

/// Adds every diagnostic that shows without training: from evaluation, planning and a dry run.
void checkScript(CompilationUnit &unit);

} // namespace voltaic::driver
