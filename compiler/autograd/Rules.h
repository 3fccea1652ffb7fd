// The vector-Jacobian product (VJP) of every op but a scan.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

/// What `op` adds to the gradient of its f32 operand number `operand`, given the gradient `dy` of
/// its result. A null value stands for zero. It fails for an op that has no rule.
mlir::FailureOr<mlir::Value> pullBack(GraphBuilder &builder, mlir::Operation *op, unsigned operand,
                                      mlir::Value dy);

mlir::Value pullBackWindow(GraphBuilder &builder, WindowOp op, mlir::Value dy);

/// The gradient of the input of the window that is `operand`, or null unless `op` is a convolution.
/// Its terms are summed over the taps first, and then over the output channels.
mlir::Value pullBackConvolution(GraphBuilder &builder, ContractOp op, unsigned operand,
                                mlir::Value dy);

} // namespace voltaic::vt
