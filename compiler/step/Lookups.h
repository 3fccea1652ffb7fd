// Tells an optimizer which rows of a weight the batch has looked up.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::step {

/// Returns a bool for each row of `weight`, which is true if a lookup names the row, whatever its
/// gradient is. `reached` holds the tensors that the loss's gradient reaches. Returns null unless
/// the gradient reaches the weight through lookups of whole rows alone.
mlir::Value markLookedUpRows(vt::GraphBuilder &b, mlir::Value weight,
                             const llvm::DenseSet<mlir::Value> &reached);

} // namespace voltaic::step
