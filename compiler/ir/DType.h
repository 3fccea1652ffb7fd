// Converts between MLIR's element types and the `DType` that the compiler shares with the runtime.
#pragma once

#include "runtime/abi/DType.h"

#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/TypeUtilities.h>

namespace voltaic::vt {

using schema::DType;

inline mlir::Type elementTypeOf(DType type, mlir::MLIRContext *context) {
  switch (type) {
  case DType::F32:
    return mlir::Float32Type::get(context);
  case DType::I32:
    return mlir::IntegerType::get(context, 32);
  case DType::Bool:
    return mlir::IntegerType::get(context, 1);
  }
  llvm_unreachable("every type is listed");
}

/// Of an element type, or of the elements of a tensor or a vector.
inline DType dtypeOf(mlir::Type type) {
  for (DType candidate : schema::EnumValuesDType())
    if (elementTypeOf(candidate, type.getContext()) == mlir::getElementTypeOrSelf(type))
      return candidate;
  llvm::reportFatalInternalError("an element type has no DType");
}
inline DType dtypeOf(mlir::Value value) { return dtypeOf(value.getType()); }

/// The size of a tensor in dense row-major order.
inline int64_t denseBytesOf(mlir::Type tensor) {
  return llvm::cast<mlir::ShapedType>(tensor).getNumElements() * schema::sizeOf(dtypeOf(tensor));
}

} // namespace voltaic::vt
