// Why each product of a training step runs in int8 or in fp32.
#pragma once

#include "compiler/explain/Explain.h"
#include "compiler/step/Precision.h"

namespace voltaic::explain {

struct ExplainedProduct {
  std::string file;
  unsigned line = 0;
  std::vector<std::string> weights;
  Figures sizes;
  /// `int8` or `fp32`.
  std::string precision;
  std::string reason;
};

std::vector<ExplainedProduct> explainProducts(llvm::ArrayRef<step::Product> products);

/// Gives one decision for all the products that differ only in their weights.
std::vector<Decision> summarize(llvm::ArrayRef<ExplainedProduct> products);

} // namespace voltaic::explain
