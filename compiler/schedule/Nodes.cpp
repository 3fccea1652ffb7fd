// Builds the graph that fusion works on: ops that compute are its nodes, and views become indices.
#include "compiler/ir/GraphBuilder.h"
#include "compiler/schedule/PadProducers.h"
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

/// Whether an index that leaves `axis` of `view` also leaves its input, which it reads at
/// `indices`.
bool keepsBounds(Operation *view, ArrayRef<AffineExpr> indices, int64_t axis) {
  Value input = view->getOperand(0);
  int64_t size = vt::shapeOf(view->getResult(0))[axis];
  // Repeated elements, as of upsampling, are a broadcast whose new axis is merged into another.
  bool repeats = input.getDefiningOp<vt::BroadcastOp>() != nullptr;
  for (auto [index, inner] : llvm::zip_equal(indices, vt::shapeOf(input)))
    if ((inner == size || (repeats && size % inner == 0)) &&
        index == getAffineDimExpr(axis, view->getContext()).floorDiv(size / inner))
      return true;
  return false;
}

/// Follows `place` back through one view. It stops at an index that may be out of bounds, if that
/// can only be tested against the shape of the view.
std::optional<Place> lookThrough(const Place &place, ArrayRef<int64_t> sizes) {
  Operation *view = place.tensor.getDefiningOp();
  std::optional<Indices> indices = indicesOfInput(view);
  if (!indices)
    return std::nullopt;
  for (auto [axis, index, size] : llvm::enumerate(place.indices, vt::shapeOf(place.tensor)))
    if (!isa<vt::TransposeOp>(view) && !vt::staysInside(index, sizes, size) &&
        (isa<AffineSymbolExpr>(index) || !keepsBounds(view, *indices, static_cast<int64_t>(axis))))
      return std::nullopt;
  return Place{view->getOperand(0), vt::compose(*indices, place.indices, sizes)};
}

/// Whether linear `indices` touch an element at several points of the loops that they depend on.
bool overlaps(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes) {
  Shape moving(sizes);
  for (auto [loop, size] : llvm::enumerate(moving))
    if (llvm::none_of(indices, [&](AffineExpr index) { return index.isFunctionOfDim(loop); }))
      size = 1;
  return !vt::findTaps(indices, moving).empty();
}

/// Where a factor reads the image of a convolution, if it is one's patches.
std::optional<Place> imageBehind(Place place, ArrayRef<int64_t> sizes) {
  while (std::optional<Place> earlier = lookThrough(place, sizes)) {
    auto window = place.tensor.getDefiningOp<vt::WindowOp>();
    bool hasTaps = window && llvm::all_of(window.getMap().getResults(), vt::isLinear) &&
                   !vt::findTaps(window.getMap().getResults(), vt::shapeOf(window)).empty();
    if (llvm::all_of(earlier->indices, vt::isLinear) &&
        (hasTaps || overlaps(earlier->indices, sizes)))
      return earlier;
    place = *earlier;
  }
  return std::nullopt;
}

/// Whether `view` merges axes, and each of its elements is read many times, as a group norm's means
/// are. A small copy then spares every read a division, which vectors could not follow.
bool isWorthStoring(const Place &view, const Place &input, ArrayRef<int64_t> sizes) {
  constexpr int64_t kMinReads = 16;
  return view.tensor.getDefiningOp<vt::ReshapeOp>() && llvm::all_of(view.indices, vt::isLinear) &&
         !llvm::all_of(input.indices, vt::isLinear) &&
         kMinReads * vt::typeOf(view.tensor).getNumElements() <= llvm::product_of(sizes);
}

/// Whether `tensor` lasts longer than a step, as a weight does.
bool isPersistent(Value tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor);
  return argument ? slotOf(argument) != nullptr : tensor.getDefiningOp<vt::ConstantOp>() != nullptr;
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
    nodes.reserve(block.getOperations().size());
    for (Operation &op : block) {
      builder.setInsertionPoint(&op);
      builder.setLoc(op.getLoc());
      if (isa<vt::ElementwiseOp, vt::ReduceOp, vt::ContractOp, vt::GatherOp, vt::ScatterAddOp,
              vt::SegmentSumOp, vt::QuantizeOp>(op))
        addComputation(&op);
      else if (isa<vt::ReshapeOp>(op) && !indicesOfInput(&op))
        producers[op.getResult(0)] = {addStore(op.getOpOperand(0)), true};
      else if (isa<vt::ScanOp, vt::SortOp, vt::PutOp>(op))
        addUnfused(&op);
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
      place = isWorthStoring(place, *earlier, sizes) ? Place{copyOf(place.tensor), place.indices}
                                                     : *earlier;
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

  /// Copies a factor, if needed, so that its summed axes lie in the order of their loops and a
  /// filter's terms are not far apart. A kernel's axes come first, so that one copy of a filter
  /// serves both a convolution and its gradient.
  Place inOrderOfTerms(Place place, ArrayRef<int64_t> sizes, int64_t firstSummed) {
    ArrayRef<int64_t> shape = vt::shapeOf(place.tensor);
    Loops loops = vt::loopsOf(place.indices, shape, sizes);
    Shape axes = firstLoops(loops.size());
    Shape order =
        llvm::filter_to_vector(axes, [&](int64_t axis) { return loops[axis] >= firstSummed; });
    auto byLoop = [&](int64_t a, int64_t b) { return loops[a] < loops[b]; };
    if (!llvm::is_sorted(order, byLoop)) {
      llvm::sort(order, byLoop);
      order.pop_back();
    } else if (order.size() == 1 && isPersistent(place.tensor)) {
      // A transposed convolution's filter has its outputs and its kernel behind the summed axis.
      // The longest of those stays there, for the vectors.
      order = llvm::filter_to_vector(
          axes, [&, summed = order[0]](int64_t axis) { return axis > summed && shape[axis] > 1; });
      if (order.size() < 3)
        return place;
      order.erase(
          llvm::max_element(order, [&](int64_t a, int64_t b) { return shape[a] < shape[b]; }));
    } else if (!order.empty() && indicesOfInput(place.tensor.getDefiningOp()) &&
               llvm::count_if(shape.drop_front(order.back() + 1),
                              [](int64_t size) { return size > 1; }) > 1) {
      // A view is copied anyway. Only one axis, for the vectors, should lie between its terms.
      order = llvm::filter_to_vector(ArrayRef(axes).drop_back(),
                                     [&](int64_t axis) { return loops[axis] < firstSummed; });
    } else {
      return place;
    }
    for (int64_t axis : axes)
      if (!llvm::is_contained(order, axis))
        order.push_back(axis);
    auto map = AffineMap::getPermutationMap(invertPermutationVector(order), builder.getContext());
    return {copyOf(place.tensor, map, applyPermutation(vt::shapeOf(place.tensor), order)),
            Indices(applyPermutation(ArrayRef(place.indices), order))};
  }

  /// The inner loop of a contraction cannot afford to compute indices, so a view of a factor is
  /// materialized. The exception is a window that overlaps itself, whose copy would be an im2col.
  /// Beside one, the loops cannot collapse anyway, so the inside of a padded tensor is read in
  /// place.
  Read readFactor(Place place, ArrayRef<int64_t> sizes, int64_t firstSummed, bool isBesideImage) {
    if (vt::blocksOf(place.tensor))
      return readAt(place, sizes);
    if (std::optional<Place> image = imageBehind(place, sizes))
      return readAt(padImage(*image, sizes), sizes);
    Place lastPlain = place;
    while (std::optional<Place> earlier = lookThrough(place, sizes)) {
      place = *earlier;
      if (isPlain(place.indices, place.tensor, sizes))
        lastPlain = place;
    }
    if (isBesideImage && place.tensor != lastPlain.tensor &&
        place.tensor.getDefiningOp<vt::SelectOp>() && isShift(place.indices, sizes) &&
        vt::staysInside(place.indices, sizes, vt::shapeOf(place.tensor)))
      return readAt(place, sizes);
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
    if (tensor.getDefiningOp<vt::PutOp>() || vt::blocksOf(tensor) ||
        (tensor.getDefiningOp<vt::ScanOp>() && isa<vt::ScanOp>(operand.getOwner())))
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

  void addUnfused(Operation *op) {
    Node node;
    node.op = op;
    for (OpOperand &operand : op->getOpOperands())
      node.reads.push_back(readWhole(operand));
    int index = add(std::move(node));
    for (Value result : op->getResults())
      producers[result] = {index, true};
  }

  /// Most reads are those of elementwise ops, so each is worked out only once.
  Read readPointwise(Value tensor) {
    if (auto known = pointwiseReads.find(tensor); known != pointwiseReads.end())
      return known->second;
    ArrayRef<int64_t> shape = vt::shapeOf(tensor);
    auto [identity, isNew] = identityReads.try_emplace(tensor.getType());
    if (isNew) {
      Indices indices = vt::indicesOf(firstLoops(shape.size()), builder.getContext());
      identity->second = readAt({tensor, simplified(indices, shape, builder.getContext())}, shape);
    }
    Read found = identity->second;
    if (auto produced = producers.find(tensor); produced != producers.end()) {
      found.source = tensor;
      std::tie(found.producer, found.fromMemory) = produced->second;
      return found;
    }
    found = read({tensor, found.indices}, shape);
    return pointwiseReads[tensor] = found;
  }

  void addComputation(Operation *op) {
    Node node;
    node.op = op;
    if (isa<vt::ElementwiseOp, vt::QuantizeOp>(op)) {
      llvm::append_range(node.shape, vt::shapeOf(op->getResult(0)));
      for (Value operand : op->getOperands())
        node.reads.push_back(readPointwise(operand));
      producers[op->getResult(0)] = {add(std::move(node)), isa<vt::QuantizeOp>(op)};
      return;
    }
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
      for (size_t factor : {0, 1})
        node.reads.push_back(readFactor(placeOf(factor), sizes, space.parallelLoops,
                                        imageBehind(placeOf(1 - factor), sizes).has_value()));
    } else if (isa<vt::GatherOp>(op)) {
      node.reads = {readFromMemory(placeOf(1), sizes), read(placeOf(0), sizes)};
    } else if (isa<vt::ScatterAddOp, vt::SegmentSumOp>(op)) {
      // The kernel finds the loop over the table's entries as the one that the updates lack.
      Place updates = placeOf(0);
      if (takesNoMemory(updates.tensor))
        updates.tensor = copyOf(updates.tensor);
      node.reads = {readAt(updates, sizes)};
      const bool hasLists = isa<vt::SegmentSumOp>(op);
      for (size_t operand : llvm::seq<size_t>(1, hasLists ? vt::SegmentSumOp::kTermOperands : 2)) {
        Place ids = placeOf(operand);
        // The kernel finds its own way along a list, and needs only where it begins.
        if (hasLists)
          ids.indices.back() = builder.getAffineConstantExpr(0);
        node.reads.push_back(readFromMemory(ids, sizes));
      }
    } else {
      node.reads = {read(placeOf(0), sizes)};
    }
    // The remaining operands are the count of live rows, or the bounds and start of a part.
    for (OpOperand &live : op->getOpOperands().drop_front(node.reads.size()))
      node.reads.push_back(readWhole(live));
    // A scatter of single numbers is scalar code, which would slow whatever is fused after it.
    const bool isScalarScatter = isa<vt::ScatterAddOp, vt::SegmentSumOp>(op) &&
                                 space.positionalLoops.front() + 1 == space.parallelLoops &&
                                 llvm::product_of(node.summed) > 1;
    producers[op->getResult(0)] = {add(std::move(node)), isFlag || isScalarScatter};
  }

  Block &block;
  vt::GraphBuilder builder;
  std::vector<Node> nodes;
  /// For each tensor, the node that produces it, and whether it can only be read from memory.
  DenseMap<Value, std::pair<int, bool>> producers;
  DenseMap<std::pair<Value, Attribute>, Value> copies;
  DenseMap<Value, Read> pointwiseReads;
  /// For each type, a read whose indices are those of the reader's own point.
  DenseMap<Type, Read> identityReads;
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
