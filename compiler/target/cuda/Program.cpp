#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

std::optional<int64_t> Axis::uniformStride(const Operand &operand) const {
  int64_t step = loops.empty() ? 0 : operand.strides[loops.back()];
  int64_t expected = step;
  for (auto [loop, size] : llvm::reverse(llvm::zip_equal(loops, sizes))) {
    if (operand.strides[loop] != expected || operand.computesWith(loop))
      return std::nullopt;
    expected *= size;
  }
  return step;
}

Axis Nest::axisOf(int64_t begin, int64_t end, llvm::function_ref<bool(int64_t)> keep) const {
  Axis axis;
  for (int64_t loop : llvm::seq(begin, end))
    if (sizes[loop] > 1 && (!keep || keep(loop))) {
      axis.loops.push_back(loop);
      axis.sizes.push_back(sizes[loop]);
    }
  return axis;
}

int64_t Nest::maxTerms() const {
  return std::min(summed().size(), part && part->isOneChain ? vt::kChainLength : INT64_MAX);
}

bool Nest::boundsRunAlong(int64_t loop) const {
  return llvm::any_of(bounds, [&](const Operand &bound) { return bound.runsAlong(loop); });
}

void Nest::forEachOperand(llvm::function_ref<void(const Operand &, bool)> visit) const {
  for (const Operand &operand : llvm::concat<const Operand>(terms, inputs, bounds))
    visit(operand, false);
  if (start)
    visit(*start, false);
  for (const Operand &operand : results)
    visit(operand, true);
}

void Nest::prependLoop(int64_t size) {
  auto shift = [&](Operand &operand) {
    operand.strides.insert(operand.strides.begin(), 0);
    operand.computedLoops <<= 1;
    for (ComputedAxis &axis : operand.computed)
      axis.index = axis.index.shiftDims(sizes.size(), 1);
  };
  llvm::for_each(llvm::concat<Operand>(terms, inputs, bounds, results), shift);
  if (start)
    shift(*start);
  sizes.insert(sizes.begin(), size);
  ++parallelLoops;
  ++firstLoop;
  if (entryLoop != vt::kNoLoop)
    ++entryLoop;
}

const Nest &Task::main() const {
  return *std::ranges::max_element(nests, {}, [](const Nest &nest) {
    return std::pair(mlir::ShapedType::getNumElements(nest.sizes), nest.summed().size());
  });
}

int64_t Task::touchedBytes(const View &view) const {
  int64_t elements = 0;
  for (const Nest &nest : nests)
    nest.forEachOperand([&](const Operand &operand, bool) {
      auto runsAlong = [&](int64_t loop) { return operand.runsAlong(loop); };
      if (operand.view == view)
        elements += nest.axisOf(0, std::ssize(nest.sizes), runsAlong).size();
    });
  return std::min(elements, view.elements) * view.buffer->elementBytes();
}

void Task::forEachOperand(llvm::function_ref<void(const Operand &, bool)> visit) const {
  for (const Nest &nest : nests)
    nest.forEachOperand(visit);
  for (const Task &inner : body)
    inner.forEachOperand(visit);
}

Operand denseOperand(Buffer *buffer, const Axis &axis, size_t loops) {
  Operand operand;
  operand.view = {buffer, 0, buffer->elements, {}};
  operand.strides.assign(loops, 0);
  int64_t step = 1;
  for (auto [loop, size] : llvm::reverse(llvm::zip_equal(axis.loops, axis.sizes)))
    operand.strides[loop] = std::exchange(step, step * size);
  return operand;
}

} // namespace voltaic::cuda
