#include "compiler/schedule/Storage.h"

namespace voltaic::schedule {
namespace {

Storage storageOfBlocks(llvm::ArrayRef<int64_t> shape, vt::BlocksAttr blocks) {
  Storage storage;
  storage.strides.assign(shape.size(), 0);
  storage.termStrides.assign(shape.size(), 0);
  int64_t terms = 1;
  for (int64_t axis : llvm::reverse(blocks.getAxes()))
    storage.termStrides[axis] = std::exchange(terms, terms * shape[axis]);

  BlockFormat &format = storage.format;
  format.wordStride = std::max<int64_t>(blocks.getWidth(), 1);
  format.size = format.word(
      BlockFormat::kWordsInRun *
      llvm::divideCeilSigned(std::min(terms, vt::kChainLength), BlockFormat::kRunLength));
  int64_t words = format.size;
  for (int64_t axis : llvm::reverse(llvm::seq(std::ssize(shape))))
    if (storage.termStrides[axis] == 0 && axis != blocks.getPanelAxis())
      storage.strides[axis] = std::exchange(words, words * shape[axis]);
  if (blocks.getWidth() != 0) {
    storage.innermostAxis = blocks.getPanelAxis();
    storage.strides[storage.innermostAxis] = 1;
    storage.panelWidth = blocks.getWidth();
    storage.panelStride = words;
    words *= llvm::divideCeilSigned(shape[storage.innermostAxis], storage.panelWidth);
  }
  format.chainStride = words;
  words *= llvm::divideCeilSigned(terms, vt::kChainLength);
  storage.bytes = llvm::alignTo(words * BlockFormat::kTermsInWord, kCacheLineBytes);
  return storage;
}

} // namespace

int64_t lastNonUnitAxis(llvm::ArrayRef<int64_t> shape) {
  int64_t axis = std::ssize(shape) - 1;
  while (axis >= 0 && shape[axis] == 1)
    --axis;
  return axis;
}

Storage storageOf(mlir::RankedTensorType type) {
  llvm::ArrayRef<int64_t> shape = type.getShape();
  if (auto blocks = llvm::dyn_cast_if_present<vt::BlocksAttr>(type.getEncoding()))
    return storageOfBlocks(shape, blocks);
  auto panels = llvm::dyn_cast_if_present<vt::PanelsAttr>(type.getEncoding());
  Storage storage;
  storage.strides.assign(shape.size(), 1);
  storage.innermostAxis = panels ? panels.getAxis() : lastNonUnitAxis(shape);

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
  storage.bytes = llvm::alignTo(elements * schema::sizeOf(vt::dtypeOf(type)), kCacheLineBytes);
  return storage;
}

std::vector<char> contentsOf(vt::ConstantOp constant) {
  int64_t bytes = elementBytesOf(constant);
  auto elements = llvm::cast<mlir::DenseElementsAttr>(constant.getValue());
  if (vt::dtypeOf(constant.getType()) == vt::DType::Bool)
    elements = elements.mapValues(mlir::IntegerType::get(constant.getContext(), 8 * bytes),
                                  [&](const llvm::APInt &bit) { return bit.zext(8 * bytes); });
  Storage storage = storageOf(vt::typeOf(constant));
  int64_t width = storage.panelWidth;
  llvm::ArrayRef<int64_t> shape = vt::shapeOf(constant);
  int64_t after = mlir::ShapedType::getNumElements(shape.drop_front(storage.innermostAxis + 1));
  std::vector<char> contents(width == 0 ? elements.size() * bytes : storage.bytes);
  const char *source = elements.getRawData().data();
  int64_t step = elements.isSplat() ? 0 : bytes;
  for (int64_t position = 0, count = elements.size(); position < count; ++position) {
    int64_t place = position;
    if (width != 0) {
      int64_t size = shape[storage.innermostAxis];
      int64_t index = position / after % size;
      int64_t row = position / after / size * after + position % after;
      place = index / width * storage.panelStride + row * width + index % width;
    }
    std::copy_n(source + position * step, bytes, &contents[place * bytes]);
  }
  return contents;
}

void forEachOffset(llvm::ArrayRef<int64_t> sizes, llvm::ArrayRef<int64_t> strides, int64_t start,
                   llvm::function_ref<void(int64_t)> visit) {
  if (sizes.empty())
    return visit(start);
  for (int64_t index : llvm::seq(sizes.front()))
    forEachOffset(sizes.drop_front(), strides.drop_front(), start + index * strides.front(), visit);
}

} // namespace voltaic::schedule
