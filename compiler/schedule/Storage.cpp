#include "compiler/schedule/Storage.h"

namespace voltaic::schedule {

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
  auto elements = llvm::cast<mlir::DenseElementsAttr>(constant.getValue());
  if (elements.getElementType().isF32())
    for (float real : elements.getValues<float>())
      words.push_back(std::bit_cast<int32_t>(real));
  else
    for (const llvm::APInt &integer : elements.getValues<llvm::APInt>())
      words.push_back(static_cast<int32_t>(integer.getZExtValue()));
  Storage storage = storageOf(vt::typeOf(constant));
  if (storage.panelWidth == 0)
    return words;

  llvm::ArrayRef<int64_t> shape = vt::shapeOf(constant);
  int64_t size = shape[storage.innermostAxis];
  int64_t after = mlir::ShapedType::getNumElements(shape.drop_front(storage.innermostAxis + 1));
  llvm::SmallVector<int32_t> panels(storage.bytes / kElementBytes);
  for (int64_t position : llvm::seq(std::ssize(words))) {
    int64_t index = position / after % size;
    int64_t row = position / after / size * after + position % after;
    panels[index / storage.panelWidth * storage.panelStride + row * storage.panelWidth +
           index % storage.panelWidth] = words[position];
  }
  return panels;
}

} // namespace voltaic::schedule
