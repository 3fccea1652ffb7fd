// Chooses chunks and rematerialization for each entry, so that its plan fits a memory budget.
#pragma once

#include "compiler/schedule/AxisStrategy.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/IR/BuiltinOps.h>

namespace voltaic::tiling {

/// What one entry costs, as a back end has planned it.
struct Footprint {
  int64_t stateBytes = 0;
  int64_t temporaryBytes = 0;
  /// An estimate that serves only to compare plans.
  double cycles = 0;
  /// Whether a tensor is too large for the device's indices, however much memory there is.
  bool isOversize = false;

  int64_t bytes() const { return stateBytes + temporaryBytes; }
};

/// Plans a module, which it may change, and returns the footprint of each entry, or nothing after
/// an error.
using Measure = llvm::function_ref<std::optional<llvm::StringMap<Footprint>>(mlir::ModuleOp)>;

struct Budget {
  /// The limit, or 0 if there is none.
  int64_t bytes = 0;
  /// What messages call the limit, such as `the budget`.
  std::string name = {};
  /// The memory that is needed beside state and temporaries.
  int64_t otherBytes = 0;
  /// Even with memory to spare, these entries take at most this many rows at a time.
  struct Cap {
    int64_t rows;
    std::string reason;
  };
  llvm::StringMap<Cap> caps = {};
};

using Strategies = llvm::StringMap<std::vector<schedule::AxisStrategy>>;

/// Rewrites the entries of `module`, which is ready for planning. If they cannot fit, it reports an
/// error with the least budget that they would.
mlir::FailureOr<Strategies> fitToBudget(mlir::ModuleOp module, const Budget &budget,
                                        Measure measure);

} // namespace voltaic::tiling
