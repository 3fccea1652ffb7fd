// Changes what a group reads and writes. An op's results are fixed, so some of these replace it.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::cuda {

/// Whether reads can be added to and removed from the terms of `group`, or else its inputs. They
/// cannot where a gather, a scatter or a part of a sum finds an operand by its position.
bool canChangeReads(vt::GroupOp group, bool isTerm);

/// Returns the argument of the prologue or the epilogue that holds that element of `tensor`.
mlir::Value addRead(vt::GroupOp group, bool isTerm, mlir::Value tensor, const vt::Indices &indices);

/// Makes the epilogue yield `scalar` too, and returns the new result.
mlir::Value addResult(vt::GroupOp group, mlir::Value scalar, mlir::Type type,
                      const vt::Loops &loops);

/// The scalar that the epilogue yields for `result`.
mlir::Value scalarOf(mlir::Value result);

/// Removes the scalar ops and the reads that no result needs.
void pruneReads(vt::GroupOp group);
/// Also removes the results without a use. Returns what is left of the group, or null.
vt::GroupOp prune(vt::GroupOp group);

} // namespace voltaic::cuda
