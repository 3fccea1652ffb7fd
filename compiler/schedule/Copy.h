// The group that moves a tensor to another layout or place.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

/// A group that copies `source` into `type`, which may have another layout.
mlir::Value buildCopy(mlir::OpBuilder &builder, mlir::Value source, mlir::RankedTensorType type);

} // namespace voltaic::schedule
