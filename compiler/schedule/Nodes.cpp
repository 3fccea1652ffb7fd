// Builds the graph that fusion works on: ops that compute are its nodes, and views become indices.
#include "compiler/ir/GraphBuilder.h"
#include "compiler/schedule/Partition.h"
#include "compiler/schedule/Ports.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

using vt::Indices;
using vt::kNoLoop;
using vt::Loops;
using vt::Shape;

Shape firstLoops(size_t count) { return llvm::to_vector(llvm::seq<int64_t>(count)); }

/// Replaces each loop of size 1 by 0, and folds what follows from that.
Indices simplified(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes, MLIRContext *context) {
  return vt::compose(indices, vt::indicesOf(firstLoops(sizes.size()), context), sizes);
}

bool isPlain(ArrayRef<AffineExpr> indices, Value tensor, ArrayRef<int64_t> sizes) {
  return vt::Access{tensor, Indices(indices), vt::loopsOf(indices, vt::shapeOf(tensor), sizes)}
      .isPlain();
}

/// An input of the function arrives dense, and then any reshape of it is free.
bool isDenseInput(Value tensor) {
  while (auto marker = tensor.getDefiningOp<vt::ReshapeOp>())
    tensor = marker.getInput();
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument && !slotOf(argument);
}

/// The index along each axis of a view's input, in terms of the view's own axes. Nothing for any
/// other op, and for a reshape that is better done by giving dense memory another shape.
std::optional<Indices> indicesOfInput(Operation *op) {
  if (isa_and_present<vt::WindowOp, vt::TransposeOp, vt::BroadcastOp>(op)) {
    vt::IterationSpace space = cast<vt::IndexedOp>(op).getIterationSpace();
    const Indices &indices = space.operands.front().indices;
    return isa<vt::BroadcastOp>(op) ? simplified(indices, space.sizes, op->getContext()) : indices;
  }
  auto reshape = dyn_cast_if_present<vt::ReshapeOp>(op);
  if (!reshape)
    return std::nullopt;
  Value input = reshape.getInput();
  auto indices =
      vt::indicesBeforeReshape(vt::shapeOf(input), vt::shapeOf(reshape), op->getContext());
  if (indices && isDenseInput(input) && !isPlain(*indices, input, vt::shapeOf(reshape)))
    return std::nullopt;
  return indices;
}

/// A tensor and where it is read.
struct Place {
  Value tensor;
  Indices indices;
};

/// Follows `place` back through one view. It stops at an index that may be out of bounds, since
/// that must be tested against the shape of the view.
std::optional<Place> lookThrough(const Place &place, ArrayRef<int64_t> sizes) {
  Operation *view = place.tensor.getDefiningOp();
  std::optional<Indices> indices = indicesOfInput(view);
  if (!indices || !(isa<vt::TransposeOp>(view) ||
                    vt::staysInside(place.indices, sizes, vt::shapeOf(place.tensor))))
    return std::nullopt;
  return Place{view->getOperand(0), vt::compose(*indices, place.indices, sizes)};
}

bool takesNoMemory(Value tensor) {
  auto constant = tensor.getDefiningOp<vt::ConstantOp>();
  return (constant && constant.getValue().isSplat()) || tensor.getDefiningOp<vt::IotaOp>() ||
         indicesOfInput(tensor.getDefiningOp());
}

class NodeCollector {
public:
  explicit NodeCollector(Block &block)
      : block(block), builder(block.getTerminator()->getLoc(), block.getTerminator()) {}

  std::vector<Node> collect() && {
    for (Operation &op : block) {
      builder.setInsertionPoint(&op);
      builder.setLoc(op.getLoc());
      if (isa<vt::ElementwiseOp, vt::ReduceOp, vt::ContractOp, vt::GatherOp, vt::ScatterAddOp>(op))
        addComputation(&op);
      else if (isa<vt::ReshapeOp>(op) && !indicesOfInput(&op))
        producers[op.getResult(0)] = {addStore(op.getOpOperand(0)), true};
      else if (isa<vt::ScanOp>(op))
        addScan(&op);
      else if (&op == block.getTerminator())
        for (OpOperand &result : op.getOpOperands())
          addStore(result);
    }
    return std::move(nodes);
  }

private:
  Read readAt(const Place &place, ArrayRef<int64_t> sizes) {
    auto [producer, fromMemory] = producers.lookup_or(place.tensor, std::pair(kNone, false));
    return {place.tensor, place.indices,
            vt::loopsOf(place.indices, vt::shapeOf(place.tensor), sizes), producer,
            fromMemory || !isPlain(place.indices, place.tensor, sizes)};
  }

  Read read(Place place, ArrayRef<int64_t> sizes) {
    while (std::optional<Place> earlier = lookThrough(place, sizes))
      place = *earlier;
    if (vt::staysInside(place.indices, sizes, vt::shapeOf(place.tensor))) {
      if (auto iota = place.tensor.getDefiningOp<vt::IotaOp>())
        place = {builder.iota(vt::shapeOf(iota)[iota.getAxis()], 0),
                 {place.indices[iota.getAxis()]}};
      else if (place.tensor.getDefiningOp<vt::ConstantOp>())
        return readAt(place, sizes);
    }
    if (takesNoMemory(place.tensor) && !isPlain(place.indices, place.tensor, sizes))
      place.tensor = copyOf(place.tensor);
    return readAt(place, sizes);
  }

  Read readFromMemory(Place place, ArrayRef<int64_t> sizes) {
    Read found = read(std::move(place), sizes);
    if (takesNoMemory(found.source))
      found = readAt({copyOf(found.source), found.indices}, sizes);
    found.fromMemory = true;
    return found;
  }

  /// Materializes `tensor` in memory, as seen through the window `map` if there is one.
  Value copyOf(Value tensor, AffineMap map = {}, ArrayRef<int64_t> shape = {}) {
    Attribute view =
        map ? builder.getArrayAttr({AffineMapAttr::get(map), builder.getDenseI64ArrayAttr(shape)})
            : Attribute();
    if (Value known = copies.lookup({tensor, view}))
      return known;
    Value copy = builder.apply(vt::Elementwise::Copy,
                               map ? builder.window(tensor, shape, map.getResults()) : tensor);
    addComputation(copy.getDefiningOp());
    return copies[{tensor, view}] = copy;
  }

  /// Materializes the padding of a convolution's image, so that its patches need no bounds checks.
  Place padImage(Place image, ArrayRef<int64_t> sizes) {
    if (vt::staysInside(image.indices, sizes, vt::shapeOf(image.tensor)))
      return {takesNoMemory(image.tensor) ? copyOf(image.tensor) : image.tensor, image.indices};
    Shape shape;
    Indices shifted;
    for (auto [axis, index] : llvm::enumerate(image.indices)) {
      auto [lowest, highest] = vt::rangeOf(index, sizes);
      shape.push_back(highest - lowest + 1);
      shifted.push_back(builder.getAffineDimExpr(axis) + lowest);
      index = index - lowest;
    }
    auto map = AffineMap::get(shape.size(), 0, shifted, builder.getContext());
    return {copyOf(image.tensor, map, shape),
            simplified(image.indices, sizes, builder.getContext())};
  }

  /// Copies a factor, if needed, so that its summed axes lie in the order of their loops.
  Place inOrderOfTerms(Place place, ArrayRef<int64_t> sizes, int64_t firstSummed) {
    Loops loops = vt::loopsOf(place.indices, vt::shapeOf(place.tensor), sizes);
    Shape summedAxes = llvm::filter_to_vector(
        firstLoops(loops.size()), [&](int64_t axis) { return loops[axis] >= firstSummed; });
    Shape sorted = summedAxes;
    llvm::sort(sorted, [&](int64_t a, int64_t b) { return loops[a] < loops[b]; });
    if (sorted == summedAxes)
      return place;
    Shape order = firstLoops(loops.size());
    for (auto [to, from] : llvm::zip_equal(summedAxes, sorted))
      order[to] = from;
    auto map = AffineMap::getPermutationMap(invertPermutationVector(order), builder.getContext());
    return {copyOf(place.tensor, map, applyPermutation(vt::shapeOf(place.tensor), order)),
            Indices(applyPermutation(ArrayRef(place.indices), order))};
  }

  /// The inner loop of a contraction cannot afford to compute indices, so a view of a factor is
  /// materialized. The exception is a window that overlaps itself, whose copy would be an im2col.
  Read readFactor(Place place, ArrayRef<int64_t> sizes, int64_t firstSummed) {
    Place lastPlain = place;
    while (std::optional<Place> earlier = lookThrough(place, sizes)) {
      auto window = place.tensor.getDefiningOp<vt::WindowOp>();
      if (window && llvm::all_of(earlier->indices, vt::isLinear) &&
          llvm::all_of(window.getMap().getResults(), vt::isLinear) &&
          !vt::findTaps(window.getMap().getResults(), vt::shapeOf(window)).empty())
        return readAt(padImage(*earlier, sizes), sizes);
      place = *earlier;
      if (isPlain(place.indices, place.tensor, sizes))
        lastPlain = place;
    }
    Place ordered = inOrderOfTerms(lastPlain, sizes, firstSummed);
    if (indicesOfInput(ordered.tensor.getDefiningOp()))
      ordered.tensor = copyOf(ordered.tensor);
    return read(ordered, sizes);
  }

  int add(Node node) {
    nodes.push_back(std::move(node));
    return static_cast<int>(nodes.size()) - 1;
  }

  int addStore(OpOperand &operand) {
    Value tensor = operand.get();
    if (isa<BlockArgument>(tensor))
      return kNone;
    if (tensor.getDefiningOp<vt::ScanOp>() && isa<vt::ScanOp>(operand.getOwner()))
      return producers.at(tensor).first;
    Node node;
    node.stored = &operand;
    llvm::append_range(node.shape, vt::shapeOf(tensor));
    Indices identity = vt::indicesOf(firstLoops(node.shape.size()), builder.getContext());
    node.reads.push_back(
        read({tensor, simplified(identity, node.shape, builder.getContext())}, node.shape));
    return add(std::move(node));
  }

  Read readWhole(OpOperand &operand) { return {operand.get(), {}, {}, addStore(operand), true}; }

  void addScan(Operation *scan) {
    Node node;
    node.op = scan;
    for (OpOperand &operand : scan->getOpOperands())
      node.reads.push_back(readWhole(operand));
    int index = add(std::move(node));
    for (Value result : scan->getResults())
      producers[result] = {index, true};
  }

  void addComputation(Operation *op) {
    Node node;
    node.op = op;
    bool isFlag = node.isFlag();
    const vt::IterationSpace space = cast<vt::IndexedOp>(op).getIterationSpace();
    ArrayRef<int64_t> sizes = space.sizes;
    // Any point may raise a flag, so its loops count as parallel.
    node.shape.assign(isFlag ? sizes : sizes.take_front(space.parallelLoops));
    node.summed.assign(sizes.drop_front(node.shape.size()));
    auto placeOf = [&](size_t operand) {
      return Place{op->getOperand(operand),
                   simplified(space.operands[operand].indices, sizes, op->getContext())};
    };
    if (isa<vt::ContractOp>(op)) {
      node.reads = {readFactor(placeOf(0), sizes, space.parallelLoops),
                    readFactor(placeOf(1), sizes, space.parallelLoops)};
    } else if (isa<vt::GatherOp>(op)) {
      node.reads = {readFromMemory(placeOf(1), sizes), read(placeOf(0), sizes)};
    } else if (isa<vt::ScatterAddOp>(op)) {
      // The kernel finds the loop over the table's entries as the one that the updates lack.
      Place updates = placeOf(0);
      if (takesNoMemory(updates.tensor))
        updates.tensor = copyOf(updates.tensor);
      node.reads = {readAt(updates, sizes), readFromMemory(placeOf(1), sizes)};
    } else {
      for (size_t operand : llvm::seq(isa<vt::ReduceOp>(op) ? 1U : op->getNumOperands()))
        node.reads.push_back(read(placeOf(operand), sizes));
    }
    // The remaining operands are the count of live rows, or the bounds and start of a part.
    for (OpOperand &live : op->getOpOperands().drop_front(node.reads.size()))
      node.reads.push_back(readWhole(live));
    producers[op->getResult(0)] = {add(std::move(node)), isFlag};
  }

  Block &block;
  vt::GraphBuilder builder;
  std::vector<Node> nodes;
  /// For each tensor, the node that produces it, and whether it can only be read from memory.
  DenseMap<Value, std::pair<int, bool>> producers;
  DenseMap<std::pair<Value, Attribute>, Value> copies;
};

} // namespace

Loops Node::toGroup(ArrayRef<int64_t> loops) const {
  return llvm::map_to_vector<4>(
      loops, [&](int64_t loop) { return loop == kNoLoop ? kNoLoop : groupLoops[loop]; });
}

Loops Node::resultLoops() const {
  return isFlag() ? Loops() : Loops(ArrayRef(groupLoops).take_front(shape.size()));
}

bool Node::isFlag() const {
  auto reduce = dyn_cast_if_present<vt::ReduceOp>(op);
  return reduce && reduce.getKind() == vt::Reduction::Any;
}

std::vector<Node> collectNodes(Block &block) { return NodeCollector(block).collect(); }

} // namespace voltaic::schedule
