#include "compiler/target/cpu/Sequencer.h"

#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"

using namespace mlir;

namespace voltaic::cpu {

void Sequencer::reserveArguments(Operation *root) {
  // Beside its tensors, a kernel may take a workspace and the position of its tile.
  constexpr size_t kOtherArguments = 2;
  size_t count = 0;
  size_t loops = 0;
  root->walk([&](Operation *op) {
    auto region = dyn_cast<vt::RegionOp>(op);
    if (auto group = dyn_cast<vt::GroupOp>(op)) {
      count = std::max<size_t>(count, op->getNumOperands() + op->getNumResults());
      loops = std::max(loops, group.getLoopSizes().size());
    } else if (region) {
      count = std::max(count, vt::tensorsReadBy(op).size() + op->getNumResults());
      loops = std::max(loops, region.getSizes().size());
    }
    if (region && region.getBand())
      raisedSlots[op] = Pointer{b.stackSlots(b.getI32Type(), 1)}.as(vt::DType::I32);
  });
  arguments = b.stackSlots(b.pointerType(), static_cast<int64_t>(count + kOtherArguments));
  positionSlots = {b.stackSlots(b.getI64Type(), TilePosition::slotsFor(loops))};
}

void Sequencer::pass(ArrayRef<Address> addresses) {
  for (auto [position, address] : llvm::enumerate(addresses))
    b.storePointer(pointerTo(address), arguments, static_cast<int64_t>(position));
}

Address Sequencer::share(const TilePosition &position) {
  flush();
  position.store(b, positionSlots);
  return {positionSlots.address};
}

void Sequencer::clearWord(Address word) {
  b.store(b.zero(b.getI32Type()), pointerTo(word).as(vt::DType::I32));
}

void Sequencer::runBlock(Block &block, Scope scope) {
  scopes[&block] = std::move(scope);
  for (Operation &op : block) {
    b.setLoc(op.getLoc());
    // Tiles only ever raise a flag. One that a region yields is cleared before that region.
    for (Value result : op.getResults())
      if (vt::isFlag(result) && !vt::yieldedAs(result))
        clearWord(addressOf(result));
    if (auto scan = dyn_cast<vt::ScanOp>(op)) {
      flush();
      runScan(scan);
    } else if (auto region = dyn_cast<vt::RegionOp>(op)) {
      runRegion(region);
    } else if (auto group = dyn_cast<vt::GroupOp>(op)) {
      runGroup(group);
    }
  }
  flush();
}

/// The body reads and writes its items in place, inside their sequences.
void Sequencer::runScan(vt::ScanOp scan) {
  int64_t length = scan.getLengthAttr().getInt();
  Range own{b.index(0), b.index(length)};
  if (vt::regionOf(scan)) {
    const Tile &tile = scopes.at(scan->getBlock()).tile;
    own = {tile.position.begins.front(), b.add(tile.position.begins.front(), tile.sizes.front())};
  }
  b.loop(own.begin, own.end, 1, [&](Value iteration) {
    if (scan.getReverse())
      iteration = b.sub(b.index(length - 1), iteration);
    auto placeIn = [&](Value outside, bool isSequence) {
      int64_t stride = isSequence ? schedule::storageOf(vt::typeOf(outside)).strides.front() : 0;
      return b.advance(placeOf(outside), b.mul(iteration, stride));
    };
    for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
      places[argument] = placeIn(scan.getOperand(index), scan.isSequence(index));
    for (auto [index, yielded] : llvm::enumerate(scan.getYield()->getOperands()))
      places[yielded] = placeIn(scan.getResult(index), index >= scan.getCarriedCount());
    runBlock(scan.getBody().front(), {workspaceOf(scan), {}});
  });
}

void Sequencer::runGroup(vt::GroupOp group) {
  SmallVector<int64_t> sizes = group.getLoopSizes();
  const Tile &tile = scopes.at(group->getBlock()).tile;
  TilePosition position;
  if (vt::regionOf(group))
    position = {Values(sizes.size(), b.index(0)), tile.position.visible};
  for (auto [loop, own] : llvm::enumerate(vt::alongOf(group)))
    if (own != vt::kNoLoop) {
      sizes[own] = tile.sizes[loop];
      position.begins[own] = tile.position.begins[loop];
    }

  auto [kernel, tiling, starts] = symbols.kernelFor(group, sizes);
  SmallVector<Address> addresses;
  for (auto [access, start] : llvm::zip_equal(group.getAccesses(), starts))
    addresses.push_back(
        addressOf(access.tensor).advanced(start * schema::sizeOf(vt::dtypeOf(access.tensor))));
  if (group.getLive())
    addresses.push_back(addressOf(group.getLive()));
  if (tiling.isSplitK || vt::isCarried(group))
    addresses.push_back(workspaceAddressOf(group));
  if (tiling.isSplitK)
    clearWord(addresses.back());
  if (vt::regionOf(group))
    addresses.push_back(share(position));
  launch({group, kernel, tiling.launchTiles(), tiling.scratchBytes, std::move(addresses),
          tiling.halvings.size()});
}

// ---- Regions ----

Sequencer::Tile Sequencer::wholeOf(vt::RegionOp region) {
  Tile whole = vt::regionOf(region) ? scopes.at(region->getBlock()).tile
                                    : Tile{{{}, {b.index(0), b.index(0)}}};
  llvm::append_range(whole.sizes, region.getSizes().drop_front(whole.sizes.size()));
  whole.position.begins.resize(whole.sizes.size(), b.index(0));
  return whole;
}

void Sequencer::runRegion(vt::RegionOp region) {
  flush();
  Tile whole = wholeOf(region);
  Pointer arena = workspaceOf(region);
  Value count = b.index(vt::countTiles(whole.sizes, region.getTile()));
  runGuarded(region, [&](Value ignoresBand) {
    b.loop(b.index(0), count, 1,
           [&](Value number) { runTile(region, whole, number, arena, ignoresBand); });
  });
}

void Sequencer::runGuarded(vt::RegionOp region, function_ref<void(Value)> attempt) {
  if (!region.getBand())
    return attempt({});
  Pointer raised = raisedSlots.at(region);
  b.store(b.zero(b.getI32Type()), raised);
  b.loop(b.index(0), b.index(2), 1, [&](Value attempts) {
    Value isRaised = b.loadCount(raised, 1);
    b.when(b.less(attempts, b.add(isRaised, 1)), [&] { attempt(b.less(b.index(0), attempts)); });
  });
}

void Sequencer::runTile(vt::RegionOp region, const Tile &whole, Value number, Pointer arena,
                        Value ignoresBand) {
  Tile first{whole.position, vt::Shape(region.getTile())};
  for (size_t loop : llvm::reverse(llvm::seq(whole.sizes.size()))) {
    int64_t count = llvm::divideCeilSigned(whole.sizes[loop], first.sizes[loop]);
    Value &begin = first.position.begins[loop];
    begin = b.add(begin, b.mul(b.rem(number, count), first.sizes[loop]));
    number = b.div(number, count);
  }
  forEachSize(region, whole, first, 0, [&](Tile tile) {
    if (region.getBand())
      tile.position.visible = visibleColumns(region, tile, ignoresBand);
    runBlock(region.getBody().front(), {arena, std::move(tile)});
    for (Value guard : region.getGuards()) {
      Pointer raised = raisedSlots.at(region);
      Type i32 = b.getI32Type();
      b.store(arith::OrIOp::create(b, b.load(i32, raised), b.load(i32, placeOf(guard))), raised);
    }
  });
}

void Sequencer::forEachSize(vt::RegionOp region, const Tile &whole, Tile tile, size_t loop,
                            function_ref<void(Tile)> visit) {
  if (loop == tile.sizes.size())
    return visit(std::move(tile));
  Tile edge = tile;
  edge.sizes[loop] = whole.sizes[loop] % tile.sizes[loop];
  auto withFull = [&] { forEachSize(region, whole, tile, loop + 1, visit); };
  auto withEdge = [&] { forEachSize(region, whole, edge, loop + 1, visit); };
  if (edge.sizes[loop] == 0)
    return withFull();
  if (edge.sizes[loop] == whole.sizes[loop])
    return withEdge();
  Value edgeBegin = b.add(whole.position.begins[loop], whole.sizes[loop] - edge.sizes[loop]);
  b.when(b.less(tile.position.begins[loop], edgeBegin), withFull, withEdge);
}

Range Sequencer::visibleColumns(vt::RegionOp region, const Tile &tile, Value ignoresBand) {
  vt::BandAttr band = region.getBandAttr();
  Value zero = b.index(0);
  Value columns = b.index(region.getSizes()[band.getColumns()]);
  Value row = tile.position.begins[band.getRows()];
  Value begin =
      b.alignDown(b.min(b.max(b.add(row, band.getLowest()), zero), columns), vt::kBandGrain);
  Value end = b.max(b.add(row, tile.sizes[band.getRows()] + band.getHighest()), begin);
  end = b.min(b.alignDown(b.add(end, vt::kBandGrain - 1), vt::kBandGrain), columns);
  return {b.select(ignoresBand, zero, begin), b.select(ignoresBand, columns, end)};
}

// ---- Memory ----

Address Sequencer::workspaceAddressOf(Operation *op) {
  return {scopes.at(op->getBlock()).arena.address, schedule::placementOf(op).getWorkspace()};
}

Pointer Sequencer::workspaceOf(Operation *op) { return pointerTo(workspaceAddressOf(op)); }

Pointer Sequencer::placeOf(Value tensor) {
  return pointerTo(addressOf(tensor)).as(vt::dtypeOf(tensor));
}

Address Sequencer::addressOf(Value tensor) {
  vt::DType type = vt::dtypeOf(tensor);
  if (auto known = places.find(tensor); known != places.end())
    return {known->second.address};
  if (auto offset = stateOffsetOf.find(tensor); offset != stateOffsetOf.end())
    return {state.address, offset->second};
  if (Value outside = vt::yieldedAs(tensor))
    return addressOf(outside);
  if (Value root = schedule::aliasRootOf(tensor); root != tensor)
    return addressOf(root);
  if (auto constant = tensor.getDefiningOp<vt::ConstantOp>())
    return {symbols.addressOf(b, schedule::contentsOf(constant), type).address};

  const Scope &scope = scopes.at(tensor.getParentBlock());
  const Address inArena{scope.arena.address, schedule::arenaOffsetOf(tensor)};
  vt::RegionOp region = vt::regionOf(tensor.getDefiningOp());
  if (!region)
    return inArena;
  Pointer place = pointerTo(inArena).as(type);
  schedule::Storage storage = schedule::storageOf(vt::storedTypeOf(tensor));
  for (auto [loop, axis] : llvm::enumerate(vt::axesAlong(tensor))) {
    if (axis < 0 || !region.cuts(loop))
      continue;
    bool crossesPanels = axis == storage.innermostAxis && storage.panelWidth != 0;
    int64_t stride =
        crossesPanels ? storage.panelStride / storage.panelWidth : storage.strides[axis];
    Value begin = scope.tile.position.begins[loop];
    if (vt::blocksOf(tensor) && storage.termStrides[axis] != 0) {
      begin = b.div(b.mul(begin, storage.termStrides[axis]), vt::kChainLength);
      stride = storage.format.chainStride;
    }
    place = b.advance(place, b.mul(begin, -stride));
  }
  return {place.address};
}

} // namespace voltaic::cpu
