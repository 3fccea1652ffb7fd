// A plan's decisions in words, each with its reason.
#pragma once

#include "compiler/schedule/Target.h"

#include <mlir/Dialect/Func/IR/FuncOps.h>

namespace voltaic::explain {

struct Decision {
  /// The subject of the decision, such as `fusion`, `layout`, `tiles` or `memory`.
  std::string topic;
  std::string choice;
  std::string reason;
};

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
};

struct Explanation {
  std::vector<Step> steps;
  std::vector<Decision> memory;
};

/// Explains one entry point of a module that has been planned for `target`.
Explanation explain(mlir::func::FuncOp entry, const schedule::Target &target);

} // namespace voltaic::explain
