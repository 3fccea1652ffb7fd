#include "compiler/target/cpu/Emit.h"

#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"
#include "compiler/target/cpu/Symbols.h"
#include "runtime/abi/voltaic_abi.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {

#define GEN_PASS_DEF_EMITKERNELSPASS
#include "compiler/target/cpu/Passes.h.inc"

namespace {

/// Writes the code that runs a block's groups in order.
class Sequencer {
public:
  Sequencer(Block &function, Location location, Symbols &symbols)
      : symbols(symbols), b(location, &function, function.end()) {}
  virtual ~Sequencer() = default;

protected:
  struct Launch {
    LLVM::LLVMFuncOp kernel;
    int64_t tiles;
    int64_t scratchBytes;
    int64_t flops;
    int64_t traffic;
  };
  /// Runs a kernel on the pointers that `pass` has left in `arguments`.
  virtual void launch(const Launch &launch) = 0;
  virtual void runScan(vt::ScanOp scan) {
    b.loop(b.index(0), b.index(scan.getLengthAttr().getInt()), 1, [&](Value iteration) {
      runIteration(scan, iteration, schedule::placementOf(scan).getWorkspace());
    });
  }

  void reserveArguments(Operation *root) {
    int64_t count = 0;
    root->walk([&](Operation *op) {
      if (isa<vt::GroupOp, vt::ScanOp>(op))
        count = std::max<int64_t>(count, op->getNumOperands() + op->getNumResults() + 1);
    });
    arguments = b.stackSlots(b.pointerType(), count);
  }

  void pass(ValueRange tensors) {
    for (auto [position, tensor] : llvm::enumerate(tensors))
      b.storePointer(placeOf(tensor), arguments, position);
  }

  void runBlock(Block &block) {
    for (Operation &op : block) {
      b.setLoc(op.getLoc());
      if (auto scan = dyn_cast<vt::ScanOp>(op))
        runScan(scan);
      else if (auto group = dyn_cast<vt::GroupOp>(op))
        runGroup(group);
    }
  }

  /// Runs a scan's body once. It reads and writes its items in place, inside their sequences.
  void runIteration(vt::ScanOp scan, Value iteration, int64_t arenaOffset) {
    if (scan.getReverse())
      iteration = b.sub(b.index(scan.getLengthAttr().getInt() - 1), iteration);
    auto placeIn = [&](Value outside, bool isSequence) {
      int64_t stride = isSequence ? schedule::storageOf(vt::typeOf(outside)).strides.front() : 0;
      return b.advance(placeOf(outside), b.mul(iteration, stride));
    };
    for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
      places[argument] = placeIn(scan.getOperand(index), scan.isSequence(index));
    for (auto [index, yielded] : llvm::enumerate(scan.getYield()->getOperands()))
      places[yielded] = placeIn(scan.getResult(index), index >= scan.getCarriedCount());
    llvm::SaveAndRestore inBody(arena, b.advance(arena, arenaOffset));
    runBlock(scan.getBody().front());
  }

  virtual void runGroup(vt::GroupOp group) {
    auto [kernel, tiling] = symbols.kernelFor(group);
    Values tensors;
    for (const vt::Access &access : group.getAccesses())
      tensors.push_back(access.tensor);
    if (group.getLive())
      tensors.push_back(group.getLive());
    pass(tensors);
    if (tiling.isSplitK) {
      Pointer workspace = b.advance(arena, schedule::placementOf(group).getWorkspace());
      b.storePointer(workspace, arguments, tensors.size());
      b.store(b.zero(b.getI32Type()), workspace.as(vt::DType::I32));
    }
    for (Value result : group.getResults())
      if (group.isFlag(result))
        b.store(b.zero(b.getI32Type()), placeOf(result));
    launch({kernel, tiling.launchTiles(), tiling.scratchBytes, group.getFlops(), trafficOf(group)});
  }

  Pointer placeOf(Value tensor) {
    vt::DType type = vt::dtypeOf(tensor);
    if (auto known = places.find(tensor); known != places.end())
      return known->second.as(type);
    if (auto offset = stateOffsetOf.find(tensor); offset != stateOffsetOf.end())
      return b.advance(state, offset->second).as(type);
    if (Value root = schedule::aliasRootOf(tensor); root != tensor)
      return placeOf(root);
    if (auto constant = tensor.getDefiningOp<vt::ConstantOp>())
      return symbols.addressOf(b, schedule::contentsOf(constant), type);
    return b.advance(arena, schedule::arenaOffsetOf(tensor)).as(type);
  }

  Symbols &symbols;
  CodeBuilder b;
  Pointer arena;
  Value arguments;
  DenseMap<Value, Pointer> places;
  /// A state's address is computed at each use, as thousands of live values would stall LLVM.
  Pointer state;
  DenseMap<Value, int64_t> stateOffsetOf;
};

/// Writes the kernel of a parallel scan, in which a tile is one iteration. Its temporaries, such as
/// one head's attention scores, exist only in the worker's scratch memory.
class ParallelScanKernel : Sequencer {
public:
  ParallelScanKernel(Block &entry, vt::ScanOp scan, Symbols &symbols)
      : Sequencer(entry, scan.getLoc(), symbols),
        temporaries(scan->getAttrOfType<IntegerAttr>(vt::kArenaBytesAttr).getInt()) {
    for (auto [position, tensor] :
         llvm::enumerate(llvm::concat<Value>(scan.getOperands(), scan.getResults())))
      places[tensor] = b.loadPointer(entry.getArgument(0), position);
    arena = {entry.getArgument(2)};
    innerScratch = b.advance(arena, temporaries);
    reserveArguments(scan);
    runIteration(scan, entry.getArgument(1), 0);
    LLVM::ReturnOp::create(b, ValueRange());
  }

  int64_t scratchBytes() const { return temporaries + innerScratchBytes; }

private:
  void launch(const Launch &launch) override {
    innerScratchBytes = std::max(innerScratchBytes, launch.scratchBytes);
    b.loop(b.index(0), b.index(launch.tiles), 1, [&](Value tile) {
      LLVM::CallOp::create(b, launch.kernel, ValueRange{arguments, tile, innerScratch.address});
    });
  }

  int64_t temporaries;
  int64_t innerScratchBytes = 0;
  Pointer innerScratch;
};

/// Writes the host function of one entry point, which hands each kernel to the runtime.
class HostFunction : Sequencer {
public:
  HostFunction(Block &host, func::FuncOp graph, Symbols &symbols, uint32_t entry, EmittedCode &code)
      : Sequencer(host, graph.getLoc(), symbols), graph(graph), call(host.getArgument(0)),
        entry(entry), code(code) {}

  void emit(const DenseMap<StringAttr, int64_t> &stateOffsets) {
    state = field(offsetof(voltaic_call_v1_t, state));
    auto place = [&](Value tensor, StringAttr name, Pointer ports, int64_t &nextPort) {
      if (name)
        stateOffsetOf[tensor] = stateOffsets.at(name);
      else
        places[tensor] = b.loadPointer(ports.address, nextPort++);
    };
    Pointer inputs = field(offsetof(voltaic_call_v1_t, inputs));
    int64_t nextInput = 0;
    for (BlockArgument argument : graph.getArguments())
      place(argument, schedule::stateOf(argument), inputs, nextInput);
    Pointer outputs = field(offsetof(voltaic_call_v1_t, outputs));
    int64_t nextOutput = 0;
    for (OpOperand &returned : schedule::returnedBy(graph))
      place(returned.get(), schedule::stateOf(returned), outputs, nextOutput);

    arena = field(offsetof(voltaic_call_v1_t, arena));
    reserveArguments(graph);
    runBlock(graph.front());
    LLVM::ReturnOp::create(b, ValueRange());
  }

private:
  /// Every field of `voltaic_call_v1_t` is a pointer.
  Pointer field(size_t offset) { return b.loadPointer(call, offset / sizeof(void *)); }

  void runScan(vt::ScanOp scan) override {
    if (!isParallelScan(scan))
      return Sequencer::runScan(scan);
    int64_t iterations = scan.getLengthAttr().getInt();
    int64_t scratchBytes = 0;
    LLVM::LLVMFuncOp kernel =
        symbols.addKernel(fmt::format("turns_{}", iterations), scan.getLoc(), [&](Block &body) {
          scratchBytes = ParallelScanKernel(body, scan, symbols).scratchBytes();
        });
    pass(llvm::to_vector(llvm::concat<Value>(scan.getOperands(), scan.getResults())));
    launch({kernel, iterations, scratchBytes,
            iterations * schedule::flopsOf(scan.getBody().front()), trafficOf(scan)});
  }

  void runGroup(vt::GroupOp group) override {
    if (!schedule::callsLibrary(group))
      return Sequencer::runGroup(group);
    // Fusion only marks a group as a library call if it can be described.
    schedule::OneDnnCall library = *schedule::describeForOneDnn(group);
    SmallVector<vt::Access> accesses = group.getAccesses();
    for (auto [position, pointer] : llvm::enumerate(library.pointers))
      b.storePointer(b.advance(placeOf(accesses[pointer.access].tensor), pointer.start), arguments,
                     position);
    Value sumLength = b.index(library.sumLength);
    if (group.getLive()) {
      int64_t rows = group.getSummed().front();
      sumLength = b.mul(b.loadCount(placeOf(group.getLive()), rows), library.sumLength / rows);
    }
    callRuntime(LLVM::ZeroOp::create(b, b.pointerType()), sumLength,
                {entry, kernelStem(group), b.getLoc(), group.getFlops(), trafficOf(group),
                 std::move(library.description)});
  }

  void launch(const Launch &launch) override {
    LLVM::LLVMFuncOp kernel = launch.kernel;
    callRuntime(LLVM::AddressOfOp::create(b, kernel), b.index(launch.tiles),
                {entry, kernel.getName().str(), b.getLoc(), launch.flops, launch.traffic, {}});
    code.scratchBytes = std::max(code.scratchBytes, launch.scratchBytes);
  }

  void callRuntime(Value kernel, Value tiles, LaunchSite site) {
    Values operands{field(offsetof(voltaic_call_v1_t, launch)).address,
                    field(offsetof(voltaic_call_v1_t, launcher)).address,
                    b.constant(b.getI32Type(), b.getI32IntegerAttr(code.launches.size())),
                    kernel,
                    arguments,
                    tiles};
    auto parameters = llvm::to_vector(ValueRange(operands).drop_front().getTypes());
    auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), parameters);
    LLVM::CallOp::create(b, type, operands);
    code.launches.push_back(std::move(site));
  }

  func::FuncOp graph;
  Value call;
  uint32_t entry;
  EmittedCode &code;
};

struct EmitKernelsPass : impl::EmitKernelsPassBase<EmitKernelsPass> {
  using Base::Base;
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }
  void runOnOperation() override {
    if (!getOperation()->hasAttr(vt::kArenaBytesAttr)) {
      getOperation().emitError("must first go through `vt-plan-memory`");
      return signalPassFailure();
    }
    emitKernels(getOperation(), target);
  }
};

} // namespace

std::string entrySymbol(const schedule::Target &target, size_t entry) {
  return fmt::format("{}.entry{}", target.name, entry);
}

EmittedCode emitKernels(ModuleOp module, const schedule::Target &target) {
  auto planned = llvm::to_vector(llvm::make_pointer_range(module.getOps()));
  DenseMap<StringAttr, int64_t> stateOffsets;
  for (vt::StateOp state : module.getOps<vt::StateOp>())
    stateOffsets[state.getNameAttr()] = state->getAttrOfType<IntegerAttr>(vt::kOffsetAttr).getInt();

  EmittedCode code;
  Symbols symbols(module, target);
  auto graphs = llvm::to_vector(module.getOps<func::FuncOp>());
  for (auto [entry, graph] : llvm::enumerate(graphs)) {
    LLVM::LLVMFuncOp host = symbols.addFunction(entrySymbol(target, entry),
                                                {LLVM::LLVMPointerType::get(module.getContext())},
                                                graph.getLoc(), LLVM::Linkage::External);
    host.setVisibility_(LLVM::Visibility::Hidden);
    // Optimising a long list of calls gains nothing, and takes more than linear time.
    host.setOptimizeNone(true);
    host.setNoInline(true);
    HostFunction(host.front(), graph, symbols, entry, code).emit(stateOffsets);
  }
  for (Operation *op : planned)
    op->erase();
  return code;
}

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, LLVM::LLVMDialect, math::MathDialect, scf::SCFDialect,
                  vector::VectorDialect>();
}

} // namespace voltaic::cpu
