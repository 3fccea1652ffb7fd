// Lets a training step update only the rows of a table that its batch looks up.
#pragma once

#include "compiler/ir/Ops.h"
#include "compiler/schedule/AxisStrategy.h"

namespace voltaic::schedule {

/// Gives `vt.initial` to optimizer state that starts as one constant, so that a training step can
/// be planned without the entry that initializes it.
void noteInitialValues(mlir::ModuleOp module);

/// Whether the entry may come to update a table by rows. It then reads the number of the step.
bool mayUpdateRows(mlir::func::FuncOp entry);

/// Says of each table that a planned entry trains whether it is updated by rows, and why.
std::vector<AxisStrategy> describeTables(mlir::func::FuncOp planned);

} // namespace voltaic::schedule
