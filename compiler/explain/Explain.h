// A plan's decisions in words, each with its reason.
#pragma once

#include "compiler/schedule/Target.h"

#include <mlir/IR/BuiltinOps.h>

namespace voltaic::explain {

struct Decision {
  /// Such as `fusion`, `layout`, `tiles` or `memory`.
  std::string topic;
  std::string choice;
  std::string reason;
};

/// A kernel, or a loop over further steps.
struct Step {
  /// From 1, in the order in which steps begin. Decisions refer to a step as `#3`.
  int number = 0;
  /// A kernel's is the start of its name in a profile.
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

/// Of one entry point of a module that has been planned for `target`.
Explanation explain(mlir::ModuleOp planned, llvm::StringRef entry, const schedule::Target &target);

} // namespace voltaic::explain
