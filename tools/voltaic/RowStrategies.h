// What `explain` says about the lengths of a dataset's rows, and about their repeats.
#pragma once

#include "compiler/schedule/AxisStrategy.h"
#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// Reads the data, unless that would take a download or compiled code.
std::vector<schedule::AxisStrategy> explainRows(const LoweredProgram &lowered,
                                                mlir::ModuleOp planned);

} // namespace voltaic::driver
