// Repeats recorded work along a new first axis: the rules behind `vmap`.
#pragma once

#include "compiler/frontend/Tape.h"

#include <llvm/ADT/MapVector.h>

namespace voltaic::frontend {

/// Maps a tensor on the tape to one that holds many cases of it along a new first axis.
using Cases = llvm::MapVector<mlir::Value, mlir::Value>;

/// Returns `results` for all `count` cases. Every sum keeps its order, so the bits are those of a
/// loop over the cases.
llvm::SmallVector<mlir::Value> batch(Tape &tape, int64_t count, Cases cases,
                                     llvm::ArrayRef<mlir::Value> results);

} // namespace voltaic::frontend
