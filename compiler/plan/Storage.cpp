#include "compiler/plan/Storage.h"

namespace voltaic::plan {

int64_t lastLongAxis(llvm::ArrayRef<int64_t> shape) {
  int64_t axis = std::ssize(shape) - 1;
  while (axis >= 0 && shape[axis] == 1)
    --axis;
  return axis;
}

Storage storageOf(mlir::RankedTensorType type) {
  llvm::ArrayRef<int64_t> shape = type.getShape();
  auto panels = llvm::dyn_cast_if_present<vt::PanelsAttr>(type.getEncoding());
  Storage storage;
  storage.strides.assign(shape.size(), 1);
  storage.innermostAxis = panels ? panels.getAxis() : lastLongAxis(shape);

  int64_t elements = panels ? panels.getWidth() : 1;
  for (int64_t axis : llvm::reverse(llvm::seq(type.getRank()))) {
    if (panels && axis == panels.getAxis())
      continue;
    storage.strides[axis] = elements;
    elements *= shape[axis];
  }
  if (panels) {
    storage.panelWidth = panels.getWidth();
    // An odd number of rows keeps the same row of neighbouring panels in different cache sets.
    constexpr int64_t kRowsWorthPadding = 16;
    int64_t rows = elements / storage.panelWidth;
    storage.panelStride = (rows < kRowsWorthPadding ? rows : rows | 1) * storage.panelWidth;
    elements = storage.panelStride *
               llvm::divideCeilSigned(shape[storage.innermostAxis], storage.panelWidth);
    if (panels.getStride() != 0)
      storage.panelStride = panels.getStride();
  }
  storage.bytes = llvm::alignTo(elements * kElementBytes, kCacheLineBytes);
  return storage;
}

llvm::SmallVector<int32_t> wordsOf(vt::ConstantOp constant) {
  llvm::SmallVector<int32_t> words;
  for (mlir::Attribute element : constant.getValue().getValues<mlir::Attribute>()) {
    auto real = llvm::dyn_cast<mlir::FloatAttr>(element);
    llvm::APInt bits =
        real ? real.getValue().bitcastToAPInt() : llvm::cast<mlir::IntegerAttr>(element).getValue();
    words.push_back(static_cast<int32_t>(bits.getZExtValue()));
  }
  return words;
}

} // namespace voltaic::plan
