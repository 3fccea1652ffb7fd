#include "compiler/ir/Tiles.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

LogicalResult verifyReadInTile(GroupOp reader, const Access &access) {
  Operation *producer = access.tensor.getDefiningOp();
  RegionOp region = producer ? regionOf(producer) : nullptr;
  if (!region || access.role == Access::Role::Result)
    return success();
  for (auto [loop, axis] : llvm::enumerate(axesAlong(access.tensor)))
    if (region.cuts(loop) && (axis < 0 || axis != access.axisAlong(alongOf(reader)[loop])))
      return reader.emitOpError("reads a tensor of its region beyond the current tile");
  return success();
}

LogicalResult verifyMember(RegionOp region, Operation *op) {
  auto group = dyn_cast<GroupOp>(op);
  auto scan = dyn_cast<ScanOp>(op);
  if (!group && !isa<ReshapeOp>(op) && !(scan && scan.getCarriedCount() == 0))
    return op->emitOpError("cannot be part of a region");
  Shape sizes = group ? group.getLoopSizes() : Shape(shapeOf(op->getResult(0)));
  if (scan && !llvm::all_of(scan.getResults(), yieldedAs))
    return op->emitOpError("needs its region to yield all its results");
  if (scan)
    sizes.truncate(1);
  ArrayRef<int64_t> along = alongOf(op);
  if (along.size() != region.getSizes().size())
    return op->emitOpError("needs a `vt.along` with an entry for each loop of its region");
  for (auto [loop, own] : llvm::enumerate(along)) {
    if (own == kNoLoop
            ? region.cuts(loop)
            : own < 0 || own >= std::ssize(sizes) || sizes[own] != region.getSizes()[loop])
      return op->emitOpError("has no loop that follows loop ") << loop << " of its region";
    if (group && region.isParallel() && region.cuts(loop) && own >= std::ssize(group.getSizes()))
      return op->emitOpError("sums along a loop that a parallel region cuts");
  }
  return success();
}

} // namespace

SmallVector<int64_t> RegionOp::getExtent() {
  SmallVector<int64_t> extent(getSizes());
  if (RegionOp outer = regionOf(*this))
    llvm::copy(outer.getTile(), extent.begin());
  return extent;
}

OperandRange RegionOp::getYielded() {
  return cast<RegionYieldOp>(getBody().front().back()).getValues();
}

OperandRange RegionOp::getGuards() {
  return cast<RegionYieldOp>(getBody().front().back()).getGuards();
}

LogicalResult RegionOp::verifyRegions() {
  Block &body = getBody().front();
  if (!isa<RegionYieldOp>(body.back()) || !llvm::equal(getYielded().getTypes(), getResultTypes()))
    return emitOpError("must yield its results");
  RegionOp outer = regionOf(*this);
  if (outer && getSizes().take_front(outer.getSizes().size()) != outer.getSizes())
    return emitOpError("must begin with the loops of the region around it");
  auto isInside = [](int64_t tile, int64_t extent) { return tile >= 1 && tile <= extent; };
  if (!std::ranges::equal(getTile(), getExtent(), isInside))
    return emitOpError("needs a tile that lies inside each of its loops");
  auto isLoop = [&](int64_t loop) { return loop >= 0 && loop < std::ssize(getSizes()); };
  if (BandAttr band = getBandAttr(); band && !(isLoop(band.getRows()) && isLoop(band.getColumns())))
    return emitOpError("has a band that is not between two of its loops");

  for (Operation &op : body.without_terminator())
    if (!isa<RegionOp>(op) && failed(verifyMember(*this, &op)))
      return failure();
  // What an inner region reads can be checked only once the whole nest has its loops.
  if (outer)
    return success();
  return failure(walk([](GroupOp group) -> WalkResult {
                   return success(llvm::all_of(group.getAccesses(), [&](const Access &access) {
                     return succeeded(verifyReadInTile(group, access));
                   }));
                 }).wasInterrupted());
}

RegionOp kernelRegionOf(Operation *op) {
  RegionOp found;
  for (auto region = op->getParentOfType<RegionOp>(); region;
       region = region->getParentOfType<RegionOp>())
    if (region.isParallel())
      found = region;
  return found;
}

ArrayRef<int64_t> alongOf(Operation *op) {
  auto along = op->getAttrOfType<DenseI64ArrayAttr>(kAlongAttr);
  return along ? along.asArrayRef() : ArrayRef<int64_t>();
}

llvm::SmallSetVector<Value, 8> tensorsReadBy(Operation *op) {
  llvm::SmallSetVector<Value, 8> tensors(llvm::from_range, op->getOperands());
  if (auto region = dyn_cast<RegionOp>(op))
    for (Operation &inner : region.getBody().front())
      for (Value tensor : tensorsReadBy(&inner))
        if (tensor.getParentBlock() != inner.getBlock())
          tensors.insert(tensor);
  return tensors;
}

Value yieldedAs(Value tensor) {
  auto region = dyn_cast<RegionOp>(tensor.getParentBlock()->getParentOp());
  if (!region)
    return {};
  auto found = llvm::find(region.getYielded(), tensor);
  return found == region.getYielded().end() ? Value()
                                            : region.getResult(found - region.getYielded().begin());
}

Value producedAs(Value tensor) {
  while (auto region = tensor.getDefiningOp<RegionOp>())
    tensor = region.getYielded()[cast<OpResult>(tensor).getResultNumber()];
  return tensor;
}

bool isFlag(Value tensor) {
  auto group = producedAs(tensor).getDefiningOp<GroupOp>();
  return group && group.isFlag(producedAs(tensor));
}

Value withoutReshapes(Value tensor) {
  while (auto reshape = tensor.getDefiningOp<ReshapeOp>())
    tensor = reshape.getInput();
  return tensor;
}

Value storageRootOf(Value tensor) {
  tensor = withoutReshapes(tensor);
  while (Value outside = yieldedAs(tensor))
    tensor = outside;
  return tensor;
}

Loops axesAlong(Value tensor) {
  auto result = cast<OpResult>(producedAs(tensor));
  Loops axes(
      alongOf(result.getOwner()).take_front(regionOf(tensor.getDefiningOp()).getSizes().size()));
  if (auto group = dyn_cast<GroupOp>(result.getOwner())) {
    ArrayRef<int64_t> loops =
        cast<DenseI64ArrayAttr>(group.getResultLoops()[result.getResultNumber()]);
    for (int64_t &axis : axes)
      axis = Access{result, {}, Loops(loops)}.axisAlong(axis);
  }
  return axes;
}

RankedTensorType storedTypeOf(Value tensor) {
  if (Value outside = yieldedAs(tensor))
    return storedTypeOf(outside);
  auto region = dyn_cast<RegionOp>(tensor.getParentBlock()->getParentOp());
  if (!region)
    return typeOf(tensor);
  Shape shape(shapeOf(tensor));
  // A reshape shares the memory of its input, which may belong to a larger tile.
  region = dyn_cast<RegionOp>(storageRootOf(tensor).getParentBlock()->getParentOp());
  if (region)
    for (auto [axis, tile] : llvm::zip(axesAlong(tensor), region.getTile()))
      if (axis >= 0)
        shape[axis] = tile;
  return typeOf(tensor).clone(shape);
}

int64_t countTiles(ArrayRef<int64_t> sizes, ArrayRef<int64_t> tile) {
  int64_t count = 1;
  for (auto [size, piece] : llvm::zip_equal(sizes, tile))
    count *= llvm::divideCeilSigned(size, piece);
  return count;
}

SmallVector<int64_t> tileSizesOf(GroupOp group) {
  SmallVector<int64_t> sizes = group.getLoopSizes();
  for (auto [loop, own] : llvm::enumerate(alongOf(group)))
    if (own != kNoLoop)
      sizes[own] = regionOf(group).getTile()[loop];
  return sizes;
}

bool isCarried(GroupOp group) {
  return regionOf(group) &&
         ArrayRef<int64_t>(tileSizesOf(group)).take_back(group.getSummed().size()) !=
             group.getSummed();
}

bool leavesChainsOpen(GroupOp group) { return leavesChainsOpen(group, tileSizesOf(group)); }

bool leavesChainsOpen(GroupOp group, ArrayRef<int64_t> tileSizes) {
  ArrayRef<int64_t> summed = group.getSummed();
  for (auto [size, tile, stride] :
       llvm::zip_equal(summed, tileSizes.take_back(summed.size()), computeStrides(summed)))
    if (tile < size && tile * stride % kChainLength != 0)
      return true;
  return false;
}

RegionOp bandedRegionOf(Operation *op) {
  RegionOp region = regionOf(op);
  while (region && !region.getBand())
    region = regionOf(region);
  return region;
}

int64_t bandedLoopOf(GroupOp group) {
  RegionOp region = bandedRegionOf(group);
  return region ? alongOf(group)[region.getBandAttr().getColumns()] : kNoLoop;
}

double visibleShareOf(GroupOp group) {
  if (bandedLoopOf(group) == kNoLoop)
    return 1;
  RegionOp region = bandedRegionOf(group);
  BandAttr band = region.getBandAttr();
  int64_t rows = region.getSizes()[band.getRows()];
  int64_t columns = region.getSizes()[band.getColumns()];
  int64_t tile = region.getTile()[band.getRows()];
  int64_t visible = 0;
  for (int64_t first = 0; first < rows; first += tile) {
    int64_t end = std::min(first + tile, rows);
    auto begin =
        llvm::alignDown(std::clamp<int64_t>(first + band.getLowest(), 0, columns), kBandGrain);
    auto stop = llvm::alignTo(std::max<int64_t>(end + band.getHighest(), 0), kBandGrain);
    visible += (end - first) * (std::clamp<int64_t>(stop, begin, columns) - begin);
  }
  return static_cast<double>(visible) / rows / columns;
}

} // namespace voltaic::vt
