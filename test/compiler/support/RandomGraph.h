// Seeded random programs on awkward sizes, for comparing a pass or a back end with the interpreter.
#pragma once

#include "compiler/reference/Tensor.h"

#include <mlir/IR/OwningOpRef.h>

namespace voltaic::testing {

struct RandomGraphOptions {
  /// The name of the module's one function.
  std::string function = "infer";
  /// How many times an op is drawn. Each may bring a few more to make its operands.
  int draws = 12;
  /// Adds a `vt.grad`, so the graph must be differentiated before it can run.
  bool gradient = false;
  /// Adds f32 `vt.state` tensors, which the function reads and updates.
  bool state = false;
  /// Adds windows, convolutions, gathers, scatters and scans.
  bool indexing = false;
  /// Makes most contractions int8 products. The graph is otherwise the same.
  bool int8 = false;
};

struct RandomGraph {
  /// Arguments have the role `input` or are state. Results have the role `prediction` or are state.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
  /// One for each argument. For some seeds they hold NaN, infinities and -0.
  std::vector<reference::Tensor> arguments;
};

/// The same seed gives the same graph on any machine. No result depends on the bits of a NaN.
RandomGraph makeRandomGraph(mlir::MLIRContext &context, uint64_t seed,
                            const RandomGraphOptions &options = {});

} // namespace voltaic::testing
