// Replaces a function's ops by one `vt.group` for each group of its partition.
#include "compiler/ir/GraphPass.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Partition.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/ScalarOps.h"
#include "compiler/schedule/Segments.h"
#include "compiler/schedule/TopologicalSort.h"

#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_FUSEPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

using vt::Loops;

vt::GroupKind kindOf(Operation *main) {
  if (!main)
    return vt::GroupKind::Map;
  if (isa<vt::ContractOp>(main))
    return vt::GroupKind::Contract;
  if (isa<vt::ScatterAddOp, vt::SegmentSumOp>(main))
    return vt::GroupKind::Scatter;
  vt::Reduction kind = cast<vt::ReduceOp>(main).getKind();
  if (kind == vt::Reduction::Max)
    return vt::GroupKind::Max;
  return kind == vt::Reduction::SumLanes ? vt::GroupKind::SumLanes : vt::GroupKind::SumChains;
}

/// Builds a prologue or an epilogue, and collects the tensors that it reads.
class RegionBuilder {
public:
  RegionBuilder(Location location, const IRMapping &fused, size_t loopCount)
      : block(std::make_unique<Block>()), builder(location, location.getContext()), fused(fused),
        loopCount(loopCount) {
    builder.setInsertionPointToEnd(block.get());
  }

  /// The element of `read` at the current point of `node`.
  Value element(const Node &node, const Read &read, Value id = {}) {
    if (Value computed = scalars.lookup(read.source))
      return computed;
    Loops at = node.toGroup(read.loops);
    if (auto iota = read.source.getDefiningOp<vt::IotaOp>()) {
      int64_t loop = at[iota.getAxis()];
      if (loop == vt::kNoLoop)
        return arith::ConstantOp::create(builder, builder.getI32IntegerAttr(0));
      return vt::IndexOp::create(builder, builder.getI32Type(), loop);
    }
    auto constant = read.source.getDefiningOp<vt::ConstantOp>();
    if (constant && constant.getValue().isSplat())
      return arith::ConstantOp::create(
          builder, cast<TypedAttr>(constant.getValue().getSplatValue<Attribute>()));
    return argumentFor(fused.lookupOrDefault(read.source), describe(node, read, id));
  }

  void compute(const Node &node, ScalarOpBuilder &scalarOps) {
    builder.setLoc(node.op->getLoc());
    // Each weight derives its key from constants of its own. As inputs, they let one kernel do all.
    const bool derivesKey = node.shape.empty() && isa<vt::Threefry0Op, vt::Threefry1Op>(node.op);
    SmallVector<Value> operands;
    for (const Read &read : node.reads) {
      Value id = isa<vt::GatherOp>(node.op) && !operands.empty() ? operands[0] : Value();
      operands.push_back(derivesKey && read.source.getDefiningOp<vt::ConstantOp>()
                             ? argumentFor(read.source, describe(node, read, id))
                             : element(node, read, id));
    }
    Value result = node.op->getResult(0);
    auto elementwise = dyn_cast<vt::ElementwiseOp>(node.op);
    scalars[result] = elementwise ? scalarOps.build(builder, elementwise.getKind(), operands,
                                                    vt::elementOf(result))
                                  : operands.back();
  }

  void receive(Value reduced) {
    scalars[reduced] = block->addArgument(vt::elementOf(reduced), reduced.getLoc());
  }

  /// Adds an input of the kernel, even if it has that one already, and returns its element.
  Value append(Value tensor, Attribute at) {
    tensors.push_back(tensor);
    loops.push_back(at);
    return block->addArgument(vt::elementOf(tensor), tensor.getLoc());
  }

  Value scalarOf(Value tensor) const { return scalars.lookup(tensor); }

  void finish(ValueRange yielded, Region &region) {
    vt::YieldOp::create(builder, yielded);
    region.push_back(block.release());
  }

  SmallVector<Value> tensors;
  SmallVector<Attribute> loops;

private:
  /// Returns the group's loop for each axis of the read, or an affine map if it needs one.
  Attribute describe(const Node &node, const Read &read, Value id) {
    if (vt::Access{read.source, read.indices, read.loops}.isPlain())
      return builder.getDenseI64ArrayAttr(node.toGroup(read.loops));
    unsigned symbols = id ? cast<BlockArgument>(id).getArgNumber() + 1 +
                                (tensors.size() - block->getNumArguments())
                          : 0;
    vt::Indices renamed = vt::indicesOf(node.groupLoops, builder.getContext());
    vt::Indices indices;
    for (AffineExpr index : read.indices)
      indices.push_back(isa<AffineSymbolExpr>(index) ? builder.getAffineSymbolExpr(symbols - 1)
                                                     : index.replaceDims(renamed));
    return AffineMapAttr::get(AffineMap::get(loopCount, symbols, indices, builder.getContext()));
  }

  Value argumentFor(Value tensor, Attribute at) {
    for (auto [index, known] : llvm::enumerate(tensors))
      if (known == tensor && loops[index] == at)
        return block->getArguments().take_back(tensors.size())[index];
    return append(tensor, at);
  }

  std::unique_ptr<Block> block;
  ImplicitLocOpBuilder builder;
  const IRMapping &fused;
  size_t loopCount;
  DenseMap<Value, Value> scalars;
};

/// The results of a group. Stores of one value in one shape share a result.
struct Results {
  SmallVector<Value> scalars;
  SmallVector<Type> types;
  SmallVector<Loops> loops;

  size_t add(Value scalar, Type type, const Loops &at) {
    for (size_t index : llvm::seq(scalars.size()))
      if (scalars[index] == scalar && types[index] == type && loops[index] == at)
        return index;
    scalars.push_back(scalar);
    types.push_back(type);
    loops.push_back(at);
    return scalars.size() - 1;
  }
};

class Fuser {
public:
  explicit Fuser(Block &block)
      : parts(partition(block)), escapes(parts.nodes.size()), block(block),
        builder(block.getTerminator()) {}

  void run() {
    Prerequisites prerequisites(parts.groups.size());
    for (const Node &node : parts.nodes)
      for (const Read &read : node.reads)
        if (read.producer != kNone && parts.nodes[read.producer].group != node.group) {
          escapes[read.producer] = true;
          prerequisites[node.group].push_back(parts.nodes[read.producer].group);
        }

    // A group takes the place of its main op, which keeps the update of a weight near its last use.
    std::vector<int> wanted;
    for (auto [index, node] : llvm::enumerate(parts.nodes))
      if (static_cast<int>(index) == anchorOf(parts.groups[node.group]))
        wanted.push_back(node.group);
    for (int group : topologicalSort(prerequisites, wanted))
      build(parts.groups[group]);
    // `eraseDeadOps` would also prune the scans, whose bodies are already fused.
    for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block)))
      if (op.use_empty() && op.getNumResults() > 0)
        op.erase();
  }

private:
  static int anchorOf(const Group &group) {
    return group.main == kNone ? group.nodes.back() : group.main;
  }

  void build(const Group &group) {
    const Node &anchor = parts.nodes[anchorOf(group)];
    if (isa_and_present<vt::ScanOp, vt::SortOp, vt::PutOp>(anchor.op)) {
      // Tensors in blocks need no store, and so are the only operands that none has replaced.
      for (OpOperand &operand : anchor.op->getOpOperands())
        if (vt::blocksOf(operand.get()))
          operand.set(fused.lookupOrDefault(operand.get()));
      return anchor.op->moveBefore(block.getTerminator());
    }
    Location location = anchor.op ? anchor.op->getLoc() : anchor.stored->get().getLoc();
    const Node *main = group.main == kNone ? nullptr : &parts.nodes[group.main];
    RegionBuilder prologue(location, fused, group.sizes.size() + (main ? main->summed.size() : 0));
    RegionBuilder epilogue(location, fused, group.sizes.size());
    if (main)
      epilogue.receive(main->op->getResult(0));

    Results results;
    SmallVector<std::pair<const Node *, size_t>> stores;
    for (int index : group.nodes) {
      const Node &node = parts.nodes[index];
      if (node.stored) {
        stores.emplace_back(&node, results.add(epilogue.element(node, node.reads.front()),
                                               node.stored->get().getType(), node.resultLoops()));
        continue;
      }
      if (&node != main)
        (node.inPrologue ? prologue : epilogue).compute(node, scalarOps);
      Value result = node.op->getResult(0);
      if (escapes[index])
        stores.emplace_back(
            &node, results.add(epilogue.scalarOf(result), result.getType(), node.resultLoops()));
    }

    SmallVector<Value> factors;
    Value live;
    std::optional<vt::Part> part = main ? vt::Part::of(main->op) : std::nullopt;
    if (main) {
      size_t count = isa<vt::SegmentSumOp>(main->op) ? vt::SegmentSumOp::kTermOperands
                     : main->hasFactors()            ? 2
                                                     : 1;
      for (const Read &read : ArrayRef(main->reads).take_front(count))
        factors.push_back(prologue.element(*main, read));
      for (Value operand : main->op->getOperands().drop_front(count)) {
        if (part)
          epilogue.append(operand, builder.getDenseI64ArrayAttr(
                                       vt::rankOf(operand) == 0 ? Loops() : main->resultLoops()));
        else
          live = operand;
      }
    }

    auto op = vt::GroupOp::create(
        builder, location, results.types,
        group.quantizes ? vt::GroupKind::Quantize : kindOf(main ? main->op : nullptr), group.sizes,
        main ? ArrayRef(main->summed) : ArrayRef<int64_t>(), prologue.tensors,
        builder.getArrayAttr(prologue.loops), epilogue.tensors,
        builder.getArrayAttr(epilogue.loops), live, vt::getLoopsAttr(builder, results.loops),
        vt::kNoLoop, /*split_k_bytes=*/0, /*sparse=*/nullptr, /*dense_because=*/nullptr);
    if (main)
      prologue.finish(factors, op.getPrologue());
    epilogue.finish(results.scalars, op.getEpilogue());
    if (part)
      part->attachTo(op);
    else if (main && callsLibrary(main->op) && describeForOneDnn(op))
      op->setDiscardableAttr(vt::kLibraryAttr, builder.getUnitAttr());
    for (auto [node, index] : stores)
      connect(*node, op.getResult(index));
  }

  void connect(const Node &node, Value result) {
    if (!node.stored) {
      fused.map(node.op->getResult(0), result);
      return;
    }
    node.stored->set(result);
    if (isa<vt::ReshapeOp>(node.stored->getOwner()))
      node.stored->getOwner()->moveBefore(block.getTerminator());
  }

  Partition parts;
  /// Whether each node is read by another group.
  std::vector<bool> escapes;
  IRMapping fused;
  ScalarOpBuilder scalarOps;
  Block &block;
  OpBuilder builder;
};

/// It lists what `collectNodes` knows, so that any other op is an error instead of being skipped.
bool isPlannable(Operation &op) {
  return isa<vt::ElementwiseOp, vt::ConstantOp, vt::IotaOp, vt::BroadcastOp, vt::TransposeOp,
             vt::ReshapeOp, vt::WindowOp, vt::GatherOp, vt::ScatterAddOp, vt::ReduceOp,
             vt::ContractOp, vt::ScanOp, vt::NextOp, vt::SortOp, vt::SegmentSumOp, vt::PutOp,
             vt::QuantizeOp, func::ReturnOp>(op);
}

struct FusePass : impl::FusePassBase<FusePass> {
  void runOnOperation() override {
    vt::eraseDeadOps(getOperation().front());
    if (failed(vt::forEachBlock(getOperation().front(), fuse)))
      signalPassFailure();
  }

  static LogicalResult fuse(Block &block) {
    for (Operation &op : block)
      if (!isPlannable(op))
        return op.emitOpError("must be expanded before fusion");
    Fuser(block).run();
    planTableKernels(block);
    return success();
  }
};

} // namespace

} // namespace voltaic::schedule
