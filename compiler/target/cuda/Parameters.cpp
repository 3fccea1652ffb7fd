#include "compiler/target/cuda/Parameters.h"

namespace voltaic::cuda {
namespace {

int64_t beginOf(const View &view) { return view.buffer->offset + view.start; }

bool moveAlike(const View &a, const View &b) {
  return a.buffer->space == b.buffer->space && a.buffer->port == b.buffer->port &&
         a.turnStrides == b.turnStrides;
}

void widen(Use &pointer, const Use &tensor) {
  int64_t end = std::max(beginOf(pointer.view) + pointer.view.elements,
                         beginOf(tensor.view) + tensor.view.elements);
  if (beginOf(tensor.view) < beginOf(pointer.view))
    pointer.view = tensor.view;
  pointer.view.elements = end - beginOf(pointer.view);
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
  sharesPointers = tensors.size() > kMostPointers;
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
    tensor.distance = beginOf(tensor.view) - beginOf(pointers[tensor.pointer].view);
}

} // namespace voltaic::cuda
