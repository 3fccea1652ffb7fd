#include "compiler/target/cuda/Parameters.h"

namespace voltaic::cuda {
namespace {

bool moveAlike(const View &a, const View &b) {
  return a.buffer->space == b.buffer->space && a.buffer->port == b.buffer->port &&
         a.iterationStrides == b.iterationStrides;
}

void widen(Use &pointer, const Use &tensor) {
  int64_t end = std::max(pointer.view.offset() + pointer.view.bytes(),
                         tensor.view.offset() + tensor.view.bytes());
  if (tensor.view.offset() < pointer.view.offset())
    pointer.view = tensor.view;
  pointer.view.elements =
      llvm::divideCeilSigned(end - pointer.view.offset(), pointer.view.buffer->elementBytes());
  pointer.isRead |= tensor.isRead;
  pointer.isWritten |= tensor.isWritten;
}

} // namespace

Parameters::Parameters(const Task &task) {
  task.forEachOperand([&](const Operand &operand, bool writes) {
    auto found = std::ranges::find(tensors, operand.view, &Tensor::view);
    Tensor &tensor = found == tensors.end() ? tensors.emplace_back(Tensor{{operand.view}}) : *found;
    (writes ? tensor.isWritten : tensor.isRead) = true;
  });

  auto inMemory = llvm::make_filter_range(
      tensors, [](const Tensor &tensor) { return !tensor.view.buffer->isShared; });
  sharesPointers = tensors.size() > kMaxPointers;
  for (Tensor &tensor : inMemory) {
    auto serves = [&](const Use &pointer) {
      return sharesPointers && moveAlike(pointer.view, tensor.view);
    };
    tensor.pointer = llvm::find_if(pointers, serves) - pointers.begin();
    if (tensor.pointer == pointers.size())
      pointers.push_back({tensor.view});
    widen(pointers[tensor.pointer], tensor);
  }
  for (Tensor &tensor : inMemory)
    tensor.distance = tensor.view.offset() - pointers[tensor.pointer].view.offset();
}

} // namespace voltaic::cuda
