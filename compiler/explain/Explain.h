// A plan's decisions in words, each with its reason.
#pragma once

#include "compiler/schedule/Target.h"
#include "compiler/target/cuda/GpuTarget.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace voltaic::explain {

struct Decision {
  /// The subject of the decision, such as `fusion`, `layout`, `tiles` or `memory`.
  std::string topic;
  std::string choice;
  std::string reason;
};

/// Numbers, by their names in JSON.
using Figures = std::vector<std::pair<std::string, int64_t>>;

/// A kernel, or a loop over further steps.
struct Step {
  /// Steps are numbered from 1 in the order in which they begin. Decisions refer to a step as `#3`.
  int number = 0;
  /// The name of a kernel is the start of its name in a profile.
  std::string name;
  std::string file;
  unsigned line = 0;
  std::vector<Decision> decisions;
  std::vector<Step> body;
  /// On a GPU, the launches of this step in one call of the entry, and the bytes that they move.
  Figures traffic = {};
};

struct Explanation {
  std::vector<Step> steps;
  std::vector<Decision> memory;
  /// On a GPU, the totals of the steps, and the figures of the card.
  Figures traffic = {};
};

/// Explains one entry point of a module that has been planned for `target`.
Explanation explain(mlir::func::FuncOp entry, const schedule::Target &target);
Explanation explain(mlir::func::FuncOp entry, const cuda::GpuTarget &gpu);

} // namespace voltaic::explain
