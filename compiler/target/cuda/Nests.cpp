#include "compiler/target/cuda/Nests.h"

#include "compiler/schedule/Storage.h"
#include "compiler/target/cuda/Blocks.h"
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Rewrite.h"

#include <mlir/IR/Matchers.h>

#include <numeric>

using namespace mlir;

namespace voltaic::cuda {
namespace {

Operand describeAccess(const vt::Access &access, ArrayRef<int64_t> sizes, ViewOf viewOf) {
  Operand operand =
      vt::blocksOf(access.tensor) ? describeBlocks(access, sizes) : Operand(access, sizes);
  operand.view = viewOf(access.tensor);
  ArrayRef<int64_t> shape = vt::shapeOf(access.tensor);
  for (int64_t loop : llvm::seq(std::ssize(sizes))) {
    if (sizes[loop] == 1)
      operand.strides[loop] = 0;
    auto dependsOnLoop = [&](const ComputedAxis &axis) {
      return axis.index.isFunctionOfDim(loop) || llvm::is_contained(access.lookupLoops, loop);
    };
    if (llvm::none_of(operand.computed, dependsOnLoop))
      continue;
    operand.computedLoops |= uint64_t{1} << loop;
    auto [pattern, axis] = schedule::vectorAccessOf(access, loop, kVector);
    if (pattern == AccessPattern::Aligned && axis == schedule::lastNonUnitAxis(shape) &&
        shape[axis] % kVector == 0)
      operand.alignedLoops |= uint64_t{1} << loop;
  }
  return operand;
}

/// Narrows `nest` to a block's tile of `kernel`. `along` has its loop for each loop of the kernel.
void cutIntoBlocks(Nest &nest, const Task &kernel, ArrayRef<int64_t> along) {
  for (auto [number, size, tile] : llvm::enumerate(kernel.sizes, kernel.tile))
    if (tile < size)
      nest.cut(Cut::Block, along[number], number, tile, std::gcd(tile, size));
}

/// Narrows `nest` to the columns of one strip, or else to the visible ones.
void cutIntoStrips(Nest &nest, vt::GroupOp group, Task &kernel, Program &program) {
  vt::RegionOp region = vt::regionOf(group);
  int64_t loop = nest.stripLoop || kernel.band ? vt::alongOf(group).back() : vt::kNoLoop;
  if (loop == vt::kNoLoop)
    return;
  kernel.columns = region.getSizes().back();
  int64_t tile = region.getTile().back();
  if (nest.stripLoop)
    kernel.columnsInStrip = tile;
  nest.cut(Cut::Strip, loop, 0, tile,
           std::gcd(kernel.band ? vt::kBandGrain : tile, kernel.columns));
  if (!nest.stripLoop || loop < nest.parallelLoops)
    return;
  Buffer *carry = program.addTemporary(
      vt::kAccumulatorType, nest.points().size() * std::max<int64_t>(lanesOf(nest), 1), 0);
  carry->isShared = true;
  nest.carry = denseOperand(carry, nest.points(), nest.sizes.size());
}

} // namespace

Buffer *addBufferFor(Value root, size_t depth, Program &program) {
  const RankedTensorType type = vt::storedTypeOf(root);
  Buffer *buffer = program.addTemporary(
      vt::dtypeOf(root), vt::blocksOf(root) ? blockLayoutOf(type).floats() : type.getNumElements(),
      depth);
  Operation *producer = root.getDefiningOp();
  vt::RegionOp kernel = producer ? vt::kernelRegionOf(producer) : nullptr;
  // Any block may raise a flag, except a guard, which concerns the block's own tile.
  buffer->isShared = kernel && (!vt::isFlag(root) || llvm::is_contained(kernel.getGuards(), root));
  buffer->isInStrip = buffer->isShared && vt::regionOf(producer) != kernel;
  return buffer;
}

bool endsInFirstChain(vt::GroupOp group) {
  std::optional<vt::Part> part = vt::Part::of(group);
  if (!part || !part->isOneChain)
    return false;
  Value begin = vt::producedAs(group.getInputs().take_back(part->operandCount())[vt::Part::kBegin]);
  return begin.getDefiningOp<vt::GroupOp>() && matchPattern(scalarOf(begin), m_Zero());
}

Nest describeGroup(vt::GroupOp group, ViewOf viewOf) {
  Nest nest{.kind = group.getKind(),
            .location = group.getLoc(),
            .sizes = SmallVector<int64_t, 8>(group.getLoopSizes()),
            .parallelLoops = std::ssize(group.getSizes()),
            .prologue = group.reduces() ? &group.getPrologue() : nullptr,
            .epilogue = &group.getEpilogue(),
            .flops = schedule::flopsOf(group)};
  for (const vt::Access &access : group.getAccesses()) {
    bool isResult = access.role == vt::Access::Role::Result;
    auto &list = isResult                                ? nest.results
                 : access.role == vt::Access::Role::Term ? nest.terms
                                                         : nest.inputs;
    list.push_back(describeAccess(access, nest.sizes, viewOf));
    list.back().isFlag = isResult && group.isFlag(access.tensor);
  }
  if (group.getLive())
    nest.bounds = {describeAccess({group.getLive(), {}, {}}, nest.sizes, viewOf)};
  if (nest.kind == GroupKind::Scatter)
    for (int64_t loop : nest.points().loops)
      if (!nest.terms.front().runsAlong(loop))
        nest.entryLoop = loop;
  nest.part = vt::Part::of(group);
  if (nest.part)
    nest.findPartOperands();
  return nest;
}

Task describeKernel(vt::RegionOp region, function_ref<Nest(vt::GroupOp)> nestOf, ViewOf viewOf,
                    Program &program) {
  Task kernel;
  kernel.sizes.assign(region.getSizes());
  SmallVector<vt::GroupOp> groups;
  region.walk([&](vt::GroupOp group) {
    groups.push_back(group);
    const Nest &nest = kernel.nests.emplace_back(nestOf(group));
    // The last piece of an enclosing region may be shorter than the others.
    for (auto [size, loop] : llvm::zip(kernel.sizes, vt::alongOf(group)))
      if (loop != vt::kNoLoop)
        size = nest.sizes[loop];
  });
  for (auto [size, tile] : llvm::zip_equal(kernel.sizes, region.getTile()))
    kernel.tile.push_back(std::min(size, tile));
  kernel.band = region.getBandAttr();
  for (Value guard : region.getGuards())
    kernel.guards.push_back(describeAccess({guard, {}, {}}, {}, viewOf));

  for (auto [nest, group] : llvm::zip_equal(kernel.nests, groups)) {
    if (vt::regionOf(group) != region)
      nest.stripLoop = vt::regionOf(group);
    cutIntoBlocks(nest, kernel, vt::alongOf(group));
    cutIntoStrips(nest, group, kernel, program);
  }
  return kernel;
}

View Sketch::viewOf(Value tensor) {
  Value root = vt::storageRootOf(tensor);
  Buffer *&buffer = buffers[root];
  if (!buffer)
    buffer = addBufferFor(root, 0, program);
  return {buffer, 0, buffer->elements, {}};
}

Value Sketch::tensorOf(const Buffer *buffer) const {
  return llvm::find_if(buffers, [&](const auto &one) { return one.second == buffer; })->first;
}

Nest Sketch::nestOf(vt::GroupOp group, vt::RegionOp around) {
  Nest nest = describeGroup(group, [&](Value tensor) { return viewOf(tensor); });
  if (around)
    for (auto [tile, loop] : llvm::zip(around.getTile(), vt::alongOf(group)))
      if (loop != vt::kNoLoop)
        nest.sizes[loop] = tile;
  return nest;
}

Task Sketch::lone(vt::GroupOp group) { return {{nestOf(group, vt::regionOf(group))}}; }

Task Sketch::kernel(vt::RegionOp region) {
  return describeKernel(
      region, [&](vt::GroupOp group) { return nestOf(group, vt::regionOf(region)); },
      [&](Value tensor) { return viewOf(tensor); }, program);
}

Task Sketch::fused(ArrayRef<Operation *> ops, ArrayRef<schedule::CommonLoop> loops,
                   ArrayRef<int64_t> tile) {
  vt::RegionOp around = vt::regionOf(ops.front());
  Task kernel;
  for (const schedule::CommonLoop &loop : loops)
    kernel.sizes.push_back(loop.size);
  if (around)
    llvm::copy(around.getTile(), kernel.sizes.begin());
  kernel.tile.assign(tile);
  for (Value tensor : schedule::innerTensorsOf(ops)) {
    Buffer &buffer = *viewOf(tensor).buffer;
    buffer.isShared = true;
    for (auto [size, piece] : llvm::zip_equal(kernel.sizes, tile))
      buffer.elements = piece < size ? buffer.elements / size * piece : buffer.elements;
  }
  for (vt::GroupOp group : schedule::groupsOf(ops))
    cutIntoBlocks(kernel.nests.emplace_back(nestOf(group, around)), kernel,
                  llvm::map_to_vector(loops, [&](const auto &loop) { return loop.in(group); }));
  return kernel;
}

} // namespace voltaic::cuda
