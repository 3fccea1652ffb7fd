// Hands further values of a scan's body to the block around it.
#pragma once

#include "compiler/ir/GraphBuilder.h"

#include <mlir/IR/IRMapping.h>

namespace voltaic::vt {

/// Builds a copy of `scan` whose last results are the stacks of `values`, which lie in its body.
inline ScanOp copyWithOutputs(GraphBuilder &builder, ScanOp scan, mlir::ValueRange values) {
  auto types = llvm::to_vector(scan.getResultTypes());
  for (mlir::Value value : values)
    types.push_back(mlir::RankedTensorType::Builder(typeOf(value)).insertDim(scan.getLength(), 0));
  auto copy = builder.make<ScanOp>(types, scan.getLength(), scan.getReverse(), scan.getInitial(),
                                   scan.getSequences(), scan.getCaptures());
  mlir::IRMapping inside;
  scan.getBody().cloneInto(&copy.getBody(), inside);
  for (mlir::Value value : values)
    copy.getYield()->insertOperands(copy.getYield()->getNumOperands(), inside.lookup(value));
  return copy;
}

} // namespace voltaic::vt
