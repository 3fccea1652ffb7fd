// Gathers the decisions that the compiler makes for one entry of a model, with their reasons.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"
#include "compiler/explain/ExplainPrecision.h"
#include "compiler/schedule/AxisStrategy.h"

namespace voltaic::driver {

struct ExplainOptions {
  /// Selects the model, as for `CompilationUnit::select`.
  std::string model;
  TargetOptions target;
  /// Empty means `train`, or `infer` for a model that is not trained.
  std::string entry;
  /// If given, these weights are embedded, and the default entry is `predict`.
  fs::path weights;
  /// Unless it is 0, the plan is that of this compute capability. Otherwise the device decides.
  int cudaArchitecture = 0;
};

struct PlanExplanation : explain::Explanation {
  std::string model, entry, variant;
  std::vector<schedule::AxisStrategy> axes;
  /// Empty unless the entry is a training step, and the script asks for int8.
  std::vector<explain::ExplainedProduct> products = {};
};

PlanExplanation explainPlan(CompilationUnit &unit, const ExplainOptions &options, const Log &log);

} // namespace voltaic::driver
