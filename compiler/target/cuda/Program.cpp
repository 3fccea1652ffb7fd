#include "compiler/target/cuda/Program.h"

#include "compiler/ir/Tables.h"
#include "compiler/ir/Tiles.h"

#include <fmt/format.h>

namespace voltaic::cuda {

std::string Cut::originOf(Level level, size_t number) {
  return level == Strip ? "strip_origin"
                        : fmt::format("{}{}", level == Piece ? "piece" : "origin", number);
}

std::string Cut::extentOf(Level level, size_t number) {
  return level == Strip ? "strip_extent" : fmt::format("extent{}", number);
}

int64_t Axis::grainFrom(size_t first) const {
  int64_t grain = 1;
  for (size_t position : llvm::reverse(llvm::seq(first, loops.size()))) {
    grain *= grains[position];
    if (grains[position] != sizes[position])
      break;
  }
  return grain;
}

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
      axis.grains.push_back(sizes[loop]);
      for (const Cut &cut : cuts)
        if (cut.loop == loop && cut.level != Cut::Piece)
          axis.grains.back() = cut.grain;
    }
  return axis;
}

int64_t Nest::maxTerms() const {
  if (openChain)
    return summed().size() + vt::kChainLength;
  return std::min(summed().size(), part && part->isOneChain ? vt::kChainLength : INT64_MAX);
}

bool Nest::boundsRunAlong(int64_t loop) const {
  return llvm::any_of(bounds, [&](const Operand &bound) { return bound.runsAlong(loop); });
}

void Nest::forEachOperand(llvm::function_ref<void(const Operand &, bool)> visit) const {
  for (const Operand &operand : llvm::concat<const Operand>(terms, inputs, bounds, origins))
    visit(operand, false);
  if (start)
    visit(*start, false);
  if (openChain && openChain->isResumed)
    visit(openChain->sums, false);
  if (openChain && openChain->staysOpen)
    visit(openChain->sums, true);
  if (carry)
    visit(*carry, true);
  for (const Operand &operand : results)
    visit(operand, true);
}

void Nest::findPartOperands() {
  llvm::ArrayRef<Operand> operands = llvm::ArrayRef(inputs).take_back(part->operandCount());
  bounds = operands.take_front(vt::Part::kStart);
  if (part->hasStart)
    start = operands.back();
}

void Nest::prependLoop(int64_t size) {
  auto shift = [&](Operand &operand) {
    operand.strides.insert(operand.strides.begin(), 0);
    operand.computedLoops <<= 1;
    operand.alignedLoops <<= 1;
    if (operand.blocks)
      for (int64_t &loop : operand.blocks->termLoops)
        ++loop;
    for (ComputedAxis &axis : operand.computed)
      axis.index = axis.index.shiftDims(sizes.size(), 1);
  };
  llvm::for_each(llvm::concat<Operand>(terms, inputs, bounds, origins, results), shift);
  if (start)
    shift(*start);
  for (Cut &cut : cuts)
    ++cut.loop;
  sizes.insert(sizes.begin(), size);
  ++parallelLoops;
  ++firstLoop;
  if (entryLoop != vt::kNoLoop)
    ++entryLoop;
}

void Nest::cut(Cut::Level level, int64_t loop, size_t number, int64_t size, int64_t grain) {
  cuts.push_back({level, loop, number, std::exchange(sizes[loop], size), grain});
}

llvm::SmallVector<int64_t, 8> Nest::sizesAbove(Cut::Level level) const {
  llvm::SmallVector<int64_t, 8> whole = sizes;
  for (const Cut &cut : llvm::reverse(cuts))
    if (cut.level >= level)
      whole[cut.loop] = cut.whole;
  return whole;
}

int64_t Nest::touchedBytes(const Operand &operand) const {
  // An ordinary step skips the map that has a count, and a put touches no more than its rows.
  if (kind == GroupKind::Map && !bounds.empty())
    return 0;
  if (vt::addressesLists(kind))
    return std::min(operand.view.bytes(),
                    (kind == GroupKind::Put ? inputs.back() : operand).view.bytes());
  int64_t elements = 1;
  for (auto [loop, size] : llvm::enumerate(sizesAbove(Cut::Block)))
    elements *= operand.runsAlong(static_cast<int64_t>(loop)) ? size : 1;
  if (const std::optional<BlockLayout> &blocks = operand.blocks)
    return std::llround(double(operand.view.bytes()) *
                        std::min(double(elements) / double(blocks->lines * blocks->terms), 1.0));
  return std::min(elements * operand.view.buffer->elementBytes(), operand.view.bytes());
}

void Nest::storeSums(Buffer *sums) {
  inputs.clear();
  start.reset();
  epilogue = nullptr;
  results = {denseOperand(sums, points(), sizes.size())};
}

int64_t Task::blocks() const { return vt::countTiles(sizes, tile); }

std::string Task::blockIndex(int64_t count) const {
  return isReversed ? fmt::format("({} - int(blockIdx.x))", count - 1) : "int(blockIdx.x)";
}

const Nest &Task::main() const {
  return *std::ranges::max_element(nests, {}, [](const Nest &nest) {
    return std::pair(mlir::ShapedType::getNumElements(nest.sizesAbove(Cut::Block)),
                     nest.summed().size());
  });
}

int64_t Task::touchedBytes(const View &view) const {
  int64_t bytes = 0;
  for (const Nest &nest : nests)
    nest.forEachOperand([&](const Operand &operand, bool) {
      bytes += operand.view == view ? nest.touchedBytes(operand) : 0;
    });
  return std::min(bytes, view.bytes());
}

void Task::forEachOperand(llvm::function_ref<void(const Operand &, bool)> visit) const {
  for (const Nest &nest : nests)
    nest.forEachOperand(visit);
  for (const Operand &guard : guards)
    visit(guard, false);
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
