#include "compiler/tiling/Slicer.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::tiling {

using vt::Elementwise;
using vt::GraphBuilder;
using vt::Shape;

namespace {

/// Follows the slices back through the body. An op there that mixes them needs no operand in
/// chunks.
std::optional<Shape> operandAxesOfScan(vt::ScanOp scan, unsigned result, int64_t axis,
                                       int64_t count) {
  Shape axes(scan.getNumOperands(), kInvariant);
  bool isStacked = result >= scan.getCarriedCount();
  if (isStacked && axis == 0) {
    std::fill_n(axes.begin(), scan.getSequences().size(), 0);
    return scan.getCarriedCount() == 0 ? std::optional(axes) : std::nullopt;
  }
  llvm::SetVector<std::pair<Value, int64_t>> needed;
  needed.insert({scan.getYield()->getOperand(result), axis - isStacked});
  for (size_t next = 0; next < needed.size(); ++next) {
    auto [value, along] = needed[next];
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      unsigned index = argument.getArgNumber();
      axes[index] = along + scan.isSequence(index);
      if (index < scan.getCarriedCount())
        needed.insert({scan.getYield()->getOperand(index), along});
    } else if (auto inner = operandAxesOf(cast<OpResult>(value), along, count)) {
      for (auto [operand, operandAxis] :
           llvm::zip_equal(value.getDefiningOp()->getOperands(), *inner))
        if (operandAxis != kInvariant)
          needed.insert({operand, operandAxis});
    }
  }
  return axes;
}

} // namespace

std::optional<Shape> operandAxesOf(OpResult result, int64_t axis, int64_t count) {
  Operation *op = result.getOwner();
  if (auto scan = dyn_cast<vt::ScanOp>(op))
    return operandAxesOfScan(scan, result.getResultNumber(), axis, count);
  // An iota depends on its position, but the slicer adds the chunk's offset to it.
  if (isa<vt::IotaOp>(op))
    return Shape();
  auto indexed = dyn_cast<vt::IndexedOp>(op);
  return indexed ? indexed.getIterationSpace().operandAxes(axis, count, vt::Match::BySlice)
                 : std::nullopt;
}

Value Slicer::slice(Value tensor, int64_t axis) {
  // This does not recurse, since a graph may be far deeper than the stack.
  std::vector<Chunk> path{{tensor, axis}};
  while (!path.empty()) {
    std::optional<Chunk> missing = chunks.contains(path.back()) ? std::nullopt : build(path.back());
    if (missing)
      path.push_back(*missing);
    else
      path.pop_back();
  }
  return chunks.at({tensor, axis});
}

bool Slicer::repeats(Operation *op) const {
  return op && (repeated.contains(op) || opened.contains(op) || isView(op) ||
                isa<vt::IotaOp, vt::ConstantOp>(op));
}

RankedTensorType Slicer::typeOf(const Chunk &chunk) const {
  Shape shape(vt::shapeOf(chunk.first));
  shape[chunk.second] = shape[chunk.second] / count * size;
  return vt::typeOf(chunk.first).clone(shape);
}

std::optional<Slicer::Chunk> Slicer::build(const Chunk &chunk) {
  auto [tensor, axis] = chunk;
  GraphBuilder builder(tensor.getLoc(), tensor.getContext());
  builder.setOrigin(tensor);
  builder.setInsertionPointAfterValue(isa<BlockArgument>(tensor) ? first : tensor);
  if (vt::ScanOp scan = arguments.lookup(tensor)) {
    chunks[chunk] = vt::placeholder(builder, typeOf(chunk));
    needArgument(chunk, scan);
    return std::nullopt;
  }
  Operation *op = tensor.getDefiningOp();
  auto result = dyn_cast<OpResult>(tensor);
  auto scan = dyn_cast_if_present<vt::ScanOp>(op);
  if (scan && repeats(op) && (axis > 0 || result.getResultNumber() < scan.getCarriedCount())) {
    chunks[chunk] = vt::placeholder(builder, typeOf(chunk));
    needResult(scan, result.getResultNumber(), axis);
    return std::nullopt;
  }
  std::optional<Shape> operandAxes =
      repeats(op) ? operandAxesOf(result, axis, count) : std::nullopt;
  if (!operandAxes) {
    chunks[chunk] = readOut(builder, chunk);
    return std::nullopt;
  }
  for (auto [operand, operandAxis] : llvm::zip_equal(op->getOperands(), *operandAxes))
    if (operandAxis != kInvariant && !chunks.contains({operand, operandAxis}))
      return Chunk{operand, operandAxis};
  repeat(builder, chunk, *operandAxes);
  return std::nullopt;
}

/// The indices that the chunk's elements have along its axis in the whole tensor.
Value Slicer::indicesOf(GraphBuilder &builder, const Chunk &chunk) const {
  int64_t each = vt::shapeOf(chunk.first)[chunk.second] / count;
  Value offset =
      builder.apply(Elementwise::Mul, {first, builder.intConstant(static_cast<int32_t>(each))});
  return builder.apply(Elementwise::Add, {builder.iota(size * each, 0), offset});
}

Value Slicer::readOut(GraphBuilder &builder, const Chunk &chunk) const {
  auto [tensor, axis] = chunk;
  Value found = builder.gather(builder.moveAxis(tensor, axis, 0), indicesOf(builder, chunk));
  return builder.moveAxis(found, 0, axis);
}

void Slicer::repeat(GraphBuilder &builder, const Chunk &chunk, ArrayRef<int64_t> operandAxes) {
  auto [tensor, axis] = chunk;
  Operation *op = tensor.getDefiningOp();
  if (auto constant = dyn_cast<vt::ConstantOp>(op)) {
    auto splat = cast<DenseElementsAttr>(constant.getValue());
    chunks[chunk] = builder.make<vt::ConstantOp>(typeOf(chunk), splat.resizeSplat(typeOf(chunk)));
    return;
  }
  if (auto iota = dyn_cast<vt::IotaOp>(op); iota && iota.getAxisAttr().getInt() == axis) {
    chunks[chunk] = builder.broadcast(indicesOf(builder, chunk), typeOf(chunk).getShape(), axis);
    return;
  }
  Operation *copy = builder.clone(*op);
  for (auto [operand, operandAxis] : llvm::zip_equal(copy->getOpOperands(), operandAxes))
    if (operandAxis != kInvariant)
      operand.set(chunks.at({operand.get(), operandAxis}));
  // Only a scan whose iterations are the slices has several results.
  for (auto [whole, result] : llvm::zip_equal(op->getResults(), copy->getResults())) {
    result.setType(typeOf({whole, axis}));
    chunks[{whole, axis}] = result;
  }
  if (auto scan = dyn_cast<vt::ScanOp>(copy))
    scan.setLength(vt::shapeOf(copy->getResult(0)).front());
}

void Slicer::needResult(vt::ScanOp scan, size_t result, int64_t axis) {
  auto [known, isNew] = loops.try_emplace(scan);
  Loop &loop = known->second;
  if (isNew) {
    GraphBuilder builder(scan);
    Operation *start = vt::placeholder(builder, builder.getI1Type()).getDefiningOp();
    loop.open = vt::openScan(builder, scan);
    for (Operation *op = start; op != scan; op = op->getNextNode())
      opened.insert(op);
    for (Value argument : llvm::concat<Value>(loop.open.carried, loop.open.items))
      arguments[argument] = scan;
  }
  loop.results.emplace_back(result, axis);
  size_t carried = scan.getCarriedCount();
  pending.push_back(result < carried ? Chunk{loop.open.carried[result], axis}
                                     : Chunk{loop.open.outputs[result - carried], axis - 1});
}

void Slicer::needArgument(const Chunk &chunk, vt::ScanOp scan) {
  auto [argument, axis] = chunk;
  Loop &loop = loops[scan];
  const vt::OpenScan &open = loop.open;
  if (size_t index = llvm::find(open.carried, argument) - open.carried.begin();
      index < open.carried.size()) {
    loop.carried.emplace_back(index, axis);
    pending.emplace_back(open.initial[index], axis);
    pending.emplace_back(open.next[index], axis);
    return;
  }
  size_t index = llvm::find(open.items, argument) - open.items.begin();
  loop.items.emplace_back(index, axis);
  pending.emplace_back(open.sequences[index], axis + 1);
}

/// The new scan computes the chunks beside all that the old one did. What is unused is pruned
/// later.
void Slicer::close(vt::ScanOp scan, const Loop &loop) {
  const vt::OpenScan &whole = loop.open;
  vt::OpenScan both = whole;
  both.outputs.clear();
  for (auto [index, axis] : loop.carried) {
    both.initial.push_back(chunks.at({whole.initial[index], axis}));
    both.carried.push_back(chunks.at({whole.carried[index], axis}));
    both.next.push_back(chunks.at({whole.next[index], axis}));
  }
  for (auto [index, axis] : loop.items) {
    both.sequences.push_back(chunks.at({whole.sequences[index], axis + 1}));
    both.items.push_back(chunks.at({whole.items[index], axis}));
  }
  SmallVector<size_t> places;
  size_t carried = whole.carried.size();
  for (auto [index, axis] : loop.results) {
    if (index < carried) {
      places.push_back(carried +
                       (llvm::find(loop.carried, std::pair(index, axis)) - loop.carried.begin()));
    } else {
      places.push_back(both.carried.size() + both.outputs.size());
      both.outputs.push_back(chunks.at({whole.outputs[index - carried], axis - 1}));
    }
  }
  GraphBuilder builder(scan);
  vt::ScanOp closed = vt::closeScan(builder, both);
  for (auto [result, place] : llvm::zip_equal(loop.results, places)) {
    Value &placeholder = chunks[{scan.getResult(result.first), result.second}];
    std::exchange(placeholder, closed.getResult(place)).replaceAllUsesWith(closed.getResult(place));
  }
}

void Slicer::finish() {
  while (!pending.empty())
    for (auto [tensor, axis] : std::exchange(pending, {}))
      slice(tensor, axis);
  // An inner scan lies before the one that it came out of.
  auto scans = llvm::to_vector(loops.keys());
  llvm::sort(scans, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  for (Operation *scan : scans)
    close(cast<vt::ScanOp>(scan), loops[scan]);
}

} // namespace voltaic::tiling
