#include "compiler/ir/Ops.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

#include "vt/Dialect.cpp.inc"
#include "vt/Enums.cpp.inc"
#include "vt/Interfaces.cpp.inc"
#define GET_OP_CLASSES
#include "vt/Ops.cpp.inc"

namespace voltaic::vt {

void VtDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "vt/Ops.cpp.inc"
      >();
  registerAttributes();
  registerPlanOps();
}

} // namespace voltaic::vt
