// Running a script, alone or as one run of a sweep.
#pragma once

#include "tools/voltaic/Commands.h"

namespace voltaic::driver {

enum class Ending { Finished, Paused, Interrupted, Failed };

/// Where the files go that a script writes.
enum class Outputs {
  AsWritten,
  /// Into `outputs` in `options.runDir`, so that the runs of a sweep leave each other's alone.
  InRunFolder,
};

Ending runScript(const Input &input, const ScriptOptions &options, Outputs outputs);

} // namespace voltaic::driver
