#include "compiler/tiling/Slicer.h"

using namespace mlir;

namespace voltaic::tiling {

using vt::Elementwise;
using vt::GraphBuilder;

Value Slicer::slice(Value tensor, int64_t axis) {
  // A graph may be far deeper than the stack.
  std::vector<Piece> path{{tensor, axis}};
  while (!path.empty()) {
    std::optional<Piece> missing = pieces.contains(path.back()) ? std::nullopt : build(path.back());
    if (missing)
      path.push_back(*missing);
    else
      path.pop_back();
  }
  return pieces.at({tensor, axis});
}

bool Slicer::repeats(Operation *op) const {
  return op && (repeated.contains(op) || opened.contains(op) || isView(op) ||
                isa<vt::IotaOp, vt::ConstantOp>(op));
}

RankedTensorType Slicer::typeOf(const Piece &piece) const {
  vt::Shape shape(vt::shapeOf(piece.first));
  shape[piece.second] = shape[piece.second] / count * size;
  return vt::typeOf(piece.first).clone(shape);
}

std::optional<Slicer::Piece> Slicer::build(const Piece &piece) {
  auto [tensor, axis] = piece;
  GraphBuilder builder(tensor.getLoc(), tensor.getContext());
  builder.setInsertionPointAfterValue(isa<BlockArgument>(tensor) ? first : tensor);
  if (vt::ScanOp scan = arguments.lookup(tensor)) {
    pieces[piece] = vt::placeholder(builder, typeOf(piece));
    needArgument(piece, scan);
    return std::nullopt;
  }
  Operation *op = tensor.getDefiningOp();
  auto result = dyn_cast<OpResult>(tensor);
  auto scan = dyn_cast_if_present<vt::ScanOp>(op);
  if (scan && repeats(op) && (axis > 0 || result.getResultNumber() < scan.getCarriedCount())) {
    pieces[piece] = vt::placeholder(builder, typeOf(piece));
    needResult(scan, result.getResultNumber(), axis);
    return std::nullopt;
  }
  std::optional<vt::Shape> links = repeats(op) ? linksOf(result, axis, count) : std::nullopt;
  if (!links) {
    pieces[piece] = readOut(builder, piece);
    return std::nullopt;
  }
  for (auto [operand, link] : llvm::zip_equal(op->getOperands(), *links))
    if (link != kWhole && !pieces.contains({operand, link}))
      return Piece{operand, link};
  repeat(builder, piece, *links);
  return std::nullopt;
}

/// Along the piece's axis, as they are in the whole tensor.
Value Slicer::indicesOf(GraphBuilder &builder, const Piece &piece) const {
  int64_t each = vt::shapeOf(piece.first)[piece.second] / count;
  Value offset =
      builder.apply(Elementwise::Mul, {first, builder.intConstant(static_cast<int32_t>(each))});
  return builder.apply(Elementwise::Add, {builder.iota(size * each, 0), offset});
}

Value Slicer::readOut(GraphBuilder &builder, const Piece &piece) const {
  auto [tensor, axis] = piece;
  Value found = builder.gather(builder.moveAxis(tensor, axis, 0), indicesOf(builder, piece));
  return builder.moveAxis(found, 0, axis);
}

void Slicer::repeat(GraphBuilder &builder, const Piece &piece, ArrayRef<int64_t> links) {
  auto [tensor, axis] = piece;
  Operation *op = tensor.getDefiningOp();
  if (auto constant = dyn_cast<vt::ConstantOp>(op)) {
    auto splat = cast<DenseElementsAttr>(constant.getValue());
    pieces[piece] =
        vt::ConstantOp::create(builder, typeOf(piece), splat.resizeSplat(typeOf(piece)));
    return;
  }
  if (auto iota = dyn_cast<vt::IotaOp>(op); iota && iota.getAxisAttr().getInt() == axis) {
    pieces[piece] = builder.broadcast(indicesOf(builder, piece), typeOf(piece).getShape(), axis);
    return;
  }
  Operation *copy = builder.clone(*op);
  for (auto [operand, link] : llvm::zip_equal(copy->getOpOperands(), links))
    if (link != kWhole)
      operand.set(pieces.at({operand.get(), link}));
  // Only a scan whose turns are the cases has several results.
  for (auto [whole, result] : llvm::zip_equal(op->getResults(), copy->getResults())) {
    result.setType(typeOf({whole, axis}));
    pieces[{whole, axis}] = result;
  }
  if (auto scan = dyn_cast<vt::ScanOp>(copy))
    scan.setLength(vt::shapeOf(copy->getResult(0)).front());
}

void Slicer::needResult(vt::ScanOp scan, size_t result, int64_t axis) {
  auto [known, isNew] = loops.try_emplace(scan);
  Loop &loop = known->second;
  if (isNew) {
    GraphBuilder builder(scan.getLoc(), scan);
    Operation *start = vt::placeholder(builder, builder.getI1Type()).getDefiningOp();
    loop.open = vt::openScan(builder, scan);
    for (Operation *op = start; op != scan; op = op->getNextNode())
      opened.insert(op);
    for (Value argument : llvm::concat<Value>(loop.open.carried, loop.open.items))
      arguments[argument] = scan;
  }
  loop.results.emplace_back(result, axis);
  size_t carried = scan.getCarriedCount();
  pending.push_back(result < carried ? Piece{loop.open.carried[result], axis}
                                     : Piece{loop.open.outputs[result - carried], axis - 1});
}

void Slicer::needArgument(const Piece &piece, vt::ScanOp scan) {
  auto [argument, axis] = piece;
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

/// The new scan has the pieces beside all that the old one had, less what nothing needs.
void Slicer::close(vt::ScanOp scan, const Loop &loop) {
  const vt::OpenScan &whole = loop.open;
  vt::OpenScan both = whole;
  both.outputs.clear();
  for (auto [index, axis] : loop.carried) {
    both.initial.push_back(pieces.at({whole.initial[index], axis}));
    both.carried.push_back(pieces.at({whole.carried[index], axis}));
    both.next.push_back(pieces.at({whole.next[index], axis}));
  }
  for (auto [index, axis] : loop.items) {
    both.sequences.push_back(pieces.at({whole.sequences[index], axis + 1}));
    both.items.push_back(pieces.at({whole.items[index], axis}));
  }
  SmallVector<size_t> places;
  size_t carried = whole.carried.size();
  for (auto [index, axis] : loop.results) {
    if (index < carried) {
      places.push_back(carried +
                       (llvm::find(loop.carried, std::pair(index, axis)) - loop.carried.begin()));
    } else {
      places.push_back(both.carried.size() + both.outputs.size());
      both.outputs.push_back(pieces.at({whole.outputs[index - carried], axis - 1}));
    }
  }
  GraphBuilder builder(scan.getLoc(), scan);
  vt::ScanOp closed = vt::closeScan(builder, both);
  for (auto [result, place] : llvm::zip_equal(loop.results, places)) {
    Value &standIn = pieces[{scan.getResult(result.first), result.second}];
    std::exchange(standIn, closed.getResult(place)).replaceAllUsesWith(closed.getResult(place));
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
