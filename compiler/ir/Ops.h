// The graph ops of the `vt` dialect. Ops.td defines their meaning.
#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/ir/IterationSpace.h"

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/BuiltinOps.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/Interfaces/InferTypeOpInterface.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "vt/Dialect.h.inc"
#include "vt/Enums.h.inc"
#include "vt/Interfaces.h.inc"
#define GET_OP_CLASSES
#include "vt/Ops.h.inc"

namespace voltaic::vt {

/// These two fix the order of every sum, so changing one changes every result.
inline constexpr int64_t kChainLength = 256;
inline constexpr int64_t kSumLanes = 32;

/// Whether the back ends implement that kind. `vt-expand-math` rewrites the others.
inline bool isBasic(Elementwise kind) { return kind <= Elementwise::Bitcast; }

inline mlir::RankedTensorType typeOf(mlir::Value tensor) {
  return llvm::cast<mlir::RankedTensorType>(tensor.getType());
}
inline llvm::ArrayRef<int64_t> shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }
inline int64_t rankOf(mlir::Value tensor) { return typeOf(tensor).getRank(); }
inline mlir::Type elementOf(mlir::Value tensor) { return typeOf(tensor).getElementType(); }

/// Null unless the tensor is stored as a factor of int8 products.
inline BlocksAttr blocksOf(mlir::Value tensor) {
  return llvm::dyn_cast_if_present<BlocksAttr>(typeOf(tensor).getEncoding());
}

inline bool isReduction(mlir::Operation *op, Reduction kind) {
  auto reduce = llvm::dyn_cast<ReduceOp>(op);
  return reduce && reduce.getKind() == kind;
}

/// The op's `vt.vmap`. In the forward pass, these axes lead its result in this order.
llvm::SmallVector<MappedAxisAttr> mappedAxesOf(mlir::Operation *op);

} // namespace voltaic::vt
