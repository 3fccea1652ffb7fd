#include "compiler/target/cpu/Nest.h"

#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"

namespace voltaic::cpu {
namespace {

bool isOverwritten(vt::GroupOp group, mlir::Value tensor) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(tensor);
  mlir::StringAttr state = argument ? schedule::stateOf(argument) : nullptr;
  auto replacesIt = [&](mlir::OpOperand &use) {
    return use.getOwner() == group->getBlock()->getTerminator() && schedule::stateOf(use) == state;
  };
  return state && llvm::any_of(group->getUses(), replacesIt);
}

void addAxis(Operand &operand, const vt::Access &access, int64_t axis,
             const schedule::Storage &storage, llvm::ArrayRef<int64_t> sizes) {
  mlir::AffineExpr index = access.indices[axis];
  int64_t size = vt::shapeOf(access.tensor)[axis];
  bool isInnermost = axis == storage.innermostAxis;
  int64_t panelStride = isInnermost && size > storage.panelWidth ? storage.panelStride : 0;
  bool mayLeave = !vt::staysInside(index, sizes, size);
  if (isInnermost && !access.isComputed(axis)) {
    operand.innermostLoop = access.loops[axis];
    operand.isPadded = storage.panelWidth != 0;
    operand.panelStride = panelStride;
  } else if (mayLeave || panelStride != 0 || !vt::isLinear(index)) {
    operand.computed.push_back(
        {index, size, storage.strides[axis], panelStride, isInnermost, mayLeave});
    return;
  }
  vt::LinearIndex linear(index, sizes.size());
  operand.start += linear.start * storage.strides[axis];
  for (auto [stride, step] : llvm::zip_equal(operand.strides, linear.steps))
    stride += step * storage.strides[axis];
}

Operand describe(vt::GroupOp group, const vt::Access &access, const Nest &nest, int64_t lanes) {
  schedule::Storage storage = schedule::storageOf(vt::typeOf(access.tensor));
  Operand operand;
  operand.role = access.role;
  operand.element = vt::elementOf(access.tensor);
  operand.isFlag = access.role == vt::Access::Role::Result && group.isFlag(access.tensor);
  operand.isOverwritten = isOverwritten(group, access.tensor);
  operand.bytes = storage.bytes;
  operand.firstOfRegion = access.role == vt::Access::Role::Term ? 0 : group.getTerms().size();
  operand.strides.assign(nest.sizes.size(), 0);
  for (int64_t axis : llvm::seq(std::ssize(access.indices)))
    addAxis(operand, access, axis, storage, nest.sizes);
  for (int64_t loop : llvm::seq(std::ssize(nest.sizes)))
    operand.loopsUsed |= uint64_t{access.runsAlong(loop)} << loop;

  auto [kind, axis] = schedule::motionOf(access, nest.vectorLoop, lanes);
  bool liesTogether = axis == storage.innermostAxis &&
                      (kind == schedule::Motion::Aligned || storage.panelWidth == 0);
  operand.motion =
      kind == schedule::Motion::Still || liesTogether ? kind : schedule::Motion::Scattered;
  return operand;
}

} // namespace

int64_t Nest::runLength() const {
  int64_t last = schedule::lastLongAxis(summed());
  return last < 0 ? 1 : summed()[last];
}

Nest::Nest(vt::GroupOp group, int64_t lanes)
    : sizes(group.getLoopSizes()), parallelLoops(std::ssize(group.getSizes())),
      vectorLoop(static_cast<int64_t>(group.getVectorLoop().value_or(vt::kNoLoop))) {
  for (const vt::Access &access : group.getAccesses())
    operands.push_back(describe(group, access, *this, lanes));

  llvm::SmallVector<int64_t> kept{vectorLoop};
  group->walk([&](vt::IndexOp index) { kept.push_back(index.getLoop()); });
  for (const Operand &operand : operands) {
    if (operand.panelStride != 0 || group.getKind() == vt::GroupKind::Relayout)
      kept.push_back(operand.innermostLoop);
    for (const ComputedAxis &axis : operand.computed)
      for (int64_t loop : llvm::seq(std::ssize(sizes)))
        if (axis.index.isFunctionOfDim(loop))
          kept.push_back(loop);
  }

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
