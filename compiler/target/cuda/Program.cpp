#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

std::optional<int64_t> Axis::uniformStep(const Operand &operand) const {
  int64_t step = loops.empty() ? 0 : operand.steps[loops.back()];
  int64_t expected = step;
  for (auto [loop, size] : llvm::reverse(llvm::zip_equal(loops, sizes))) {
    if (operand.steps[loop] != expected || operand.computesWith(loop))
      return std::nullopt;
    expected *= size;
  }
  return step;
}

Axis Stage::axisOf(int64_t begin, int64_t end, llvm::function_ref<bool(int64_t)> keep) const {
  Axis axis;
  for (int64_t loop : llvm::seq(begin, end))
    if (sizes[loop] > 1 && (!keep || keep(loop))) {
      axis.loops.push_back(loop);
      axis.sizes.push_back(sizes[loop]);
    }
  return axis;
}

int64_t Stage::mostTerms() const {
  return std::min(summed().size(), part && part->isOneChain ? vt::kChainLength : INT64_MAX);
}

bool Stage::boundsRunAlong(int64_t loop) const {
  return llvm::any_of(bounds, [&](const Operand &bound) { return bound.runsAlong(loop); });
}

void Stage::forEachOperand(llvm::function_ref<void(const Operand &, bool)> visit) const {
  for (const Operand &operand : llvm::concat<const Operand>(terms, inputs, bounds))
    visit(operand, false);
  if (start)
    visit(*start, false);
  for (const Operand &operand : results)
    visit(operand, true);
}

void Stage::prependLoop(int64_t size) {
  auto shift = [&](Operand &operand) {
    operand.steps.insert(operand.steps.begin(), 0);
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

const Stage &Task::main() const {
  return *std::ranges::max_element(stages, {}, [](const Stage &stage) {
    return std::pair(mlir::ShapedType::getNumElements(stage.sizes), stage.summed().size());
  });
}

void Task::forEachOperand(llvm::function_ref<void(const Operand &, bool)> visit) const {
  for (const Stage &stage : stages)
    stage.forEachOperand(visit);
  for (const Task &inner : body)
    inner.forEachOperand(visit);
}

Buffer *Program::addTemporary(int64_t elements, bool isFloat, size_t depth) {
  buffers.push_back(
      {.space = schema::GpuSpace::Arena, .elements = elements, .isFloat = isFloat, .depth = depth});
  return &buffers.back();
}

Operand denseOperand(Buffer *buffer, const Axis &axis, size_t loops) {
  Operand operand;
  operand.view = {buffer, 0, buffer->elements, {}};
  operand.steps.assign(loops, 0);
  int64_t step = 1;
  for (auto [loop, size] : llvm::reverse(llvm::zip_equal(axis.loops, axis.sizes)))
    operand.steps[loop] = std::exchange(step, step * size);
  return operand;
}

} // namespace voltaic::cuda
