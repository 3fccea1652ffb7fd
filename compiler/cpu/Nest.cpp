#include "compiler/cpu/Nest.h"

#include "compiler/plan/Ports.h"
#include "compiler/plan/Storage.h"

namespace voltaic::cpu {
namespace {

bool isOverwritten(vt::GroupOp group, mlir::Value tensor) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(tensor);
  mlir::StringAttr state = argument ? plan::stateOf(argument) : nullptr;
  auto replacesIt = [&](mlir::OpOperand &returned) {
    return returned.get().getDefiningOp() == group && plan::stateOf(returned) == state;
  };
  return state &&
         llvm::any_of(plan::returnedBy(group->getParentOfType<mlir::func::FuncOp>()), replacesIt);
}

Operand describe(vt::GroupOp group, const vt::Access &access, size_t loopCount) {
  plan::Storage storage = plan::storageOf(vt::typeOf(access.tensor));
  Operand operand;
  operand.role = access.role;
  operand.element = vt::elementOf(access.tensor);
  operand.isFlag = access.role == vt::Access::Role::Result && group.isFlag(access.tensor);
  operand.isOverwritten = isOverwritten(group, access.tensor);
  operand.bytes = storage.bytes;
  operand.strides.assign(loopCount, 0);
  for (auto [loop, stride] : llvm::zip_equal(access.loops, storage.strides))
    if (loop != vt::kNoLoop)
      operand.strides[loop] = stride;
  if (storage.innermostAxis < 0)
    return operand;
  operand.innermostLoop = access.loops[storage.innermostAxis];
  operand.isPadded = storage.panelWidth != 0;
  if (vt::shapeOf(access.tensor)[storage.innermostAxis] > storage.panelWidth)
    operand.panelStride = storage.panelStride;
  return operand;
}

} // namespace

Nest::Nest(vt::GroupOp group)
    : sizes(group.getLoopSizes()), parallelLoops(std::ssize(group.getSizes())),
      vectorLoop(static_cast<int64_t>(group.getVectorLoop().value_or(vt::kNoLoop))) {
  for (const vt::Access &access : group.getAccesses())
    operands.push_back(describe(group, access, sizes.size()));

  llvm::SmallVector<int64_t> kept{vectorLoop};
  group->walk([&](vt::IndexOp index) { kept.push_back(index.getLoop()); });
  for (const Operand &operand : operands)
    if (operand.panelStride != 0 || group.getKind() == vt::GroupKind::Relayout)
      kept.push_back(operand.innermostLoop);

  for (int64_t outer = 0, inner = 1; inner < std::ssize(sizes); outer = inner++) {
    auto continues = [&](const Operand &operand) {
      return operand.strides[outer] == operand.strides[inner] * sizes[inner];
    };
    if (inner != parallelLoops && !llvm::is_contained(kept, outer) &&
        !llvm::is_contained(kept, inner) && llvm::all_of(operands, continues))
      sizes[inner] *= std::exchange(sizes[outer], 1);
  }
}

} // namespace voltaic::cpu
