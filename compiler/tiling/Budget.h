// Chooses how each entry takes its axes, so that the plan fits a budget of memory.
#pragma once

#include "compiler/schedule/AxisStrategy.h"

#include <llvm/ADT/StringMap.h>
#include <mlir/IR/BuiltinOps.h>

namespace voltaic::tiling {

/// Of one entry, as a back end has planned it.
struct Footprint {
  int64_t stateBytes = 0;
  int64_t temporaryBytes = 0;
  /// An estimate, to compare plans by.
  double cycles = 0;
  /// Whether a tensor is too large for the device's indices, however much memory there is.
  bool isOversize = false;

  int64_t bytes() const { return stateBytes + temporaryBytes; }
};

/// Plans the module, which is a copy. Nothing after an error.
using Measure = llvm::function_ref<std::optional<llvm::StringMap<Footprint>>(mlir::ModuleOp)>;

struct Budget {
  /// 0 for none.
  int64_t bytes = 0;
  /// Such as `the budget`.
  std::string name = {};
  /// What is needed beside state and temporaries.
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
