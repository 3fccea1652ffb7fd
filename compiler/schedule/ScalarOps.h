// The basic elementwise primitives as scalar `arith` and `math` ops.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::schedule {

mlir::Value buildScalarOp(mlir::ImplicitLocOpBuilder &builder, vt::Elementwise kind,
                          mlir::ValueRange operands, mlir::Type resultType);

} // namespace voltaic::schedule
