// Prunes a model's weights by magnitude, and measures what that costs.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"
#include "compiler/sparse/Patterns.h"
#include "runtime/step/Metrics.h"

namespace voltaic::driver {

struct SparsifyOptions {
  /// Selects the model, as for `CompilationUnit::select`.
  std::string model;
  fs::path weights, output;
  sparse::Pruning pruning = {};
  /// The pattern's name, for messages.
  std::string pattern;
  /// Shell patterns for the names of the weights to prune and to leave, as for `freeze`.
  std::vector<std::string> only, skip;
  TargetOptions target;
};

struct PruningReport {
  struct Weight {
    std::string name;
    std::vector<int64_t> shape;
    double sparsity;
  };
  std::vector<Weight> pruned;
  /// The weights that stay dense, as the pattern does not suit their shape.
  std::vector<std::string> misfits;
  /// The fraction of all the model's elements that is pruned.
  double overall = 0;
  /// Both are empty if the script does not train the model.
  std::vector<rt::SplitMetrics> before, after;
};

PruningReport sparsify(CompilationUnit &unit, const SparsifyOptions &options, const Log &log);

} // namespace voltaic::driver
