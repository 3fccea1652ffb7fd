#include "compiler/target/cpu/Emit.h"

#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"
#include "compiler/schedule/TargetPass.h"
#include "compiler/target/cpu/CodeBuilder.h"
#include "compiler/target/cpu/Symbols.h"
#include "runtime/abi/voltaic_abi.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <fmt/format.h>

using namespace mlir;

namespace voltaic::cpu {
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
  /// The kernel's arguments are in `arguments`.
  virtual void launch(const Launch &launch) = 0;
  virtual void runScan(vt::ScanOp scan) {
    b.loop(b.index(0), b.index(scan.getLengthAttr().getInt()), 1,
           [&](Value turn) { runTurn(scan, turn, offsetsOf(scan).back()); });
  }

  static ArrayRef<int64_t> offsetsOf(Operation *op) {
    return op->getAttrOfType<DenseI64ArrayAttr>(vt::kOffsetsAttr);
  }

  void reserveArguments(Operation *root) {
    int64_t most = 0;
    root->walk([&](Operation *op) {
      if (isa<vt::GroupOp, vt::ScanOp>(op))
        most = std::max<int64_t>(most, op->getNumOperands() + op->getNumResults() + 1);
    });
    arguments = b.stackSlots(b.pointerType(), most);
  }

  void pass(ValueRange tensors) {
    for (auto [position, tensor] : llvm::enumerate(tensors))
      b.store(placeOf(tensor), b.advance(arguments, position, sizeof(void *)));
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

  /// The body reads and writes its items where they lie in their sequences.
  void runTurn(vt::ScanOp scan, Value turn, int64_t arenaOffset) {
    if (scan.getReverse())
      turn = b.sub(b.index(scan.getLengthAttr().getInt() - 1), turn);
    auto placeIn = [&](Value outside, bool isSequence) {
      int64_t stride = isSequence ? schedule::storageOf(vt::typeOf(outside)).strides.front() : 0;
      return b.advance(placeOf(outside), b.mul(turn, stride));
    };
    for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
      places[argument] = placeIn(scan.getOperand(index), scan.isSequence(index));
    for (auto [index, yielded] : llvm::enumerate(scan.getYield()->getOperands()))
      places[yielded] = placeIn(scan.getResult(index), index >= scan.getCarriedCount());
    llvm::SaveAndRestore inBody(arena, b.advance(arena, arenaOffset, 1));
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
    if (tiling.sharesChains) {
      Value chains = b.advance(arena, offsetsOf(group).back(), 1);
      b.store(chains, b.advance(arguments, tensors.size(), sizeof(void *)));
      b.store(b.zero(b.getI32Type()), chains);
    }
    for (Value result : group.getResults())
      if (group.isFlag(result))
        b.store(b.zero(b.getI32Type()), placeOf(result));
    launch({kernel, tiling.launchTiles(), tiling.scratchBytes, group.getFlops(), trafficOf(group)});
  }

  Value placeOf(Value tensor) {
    if (Value known = places.lookup(tensor))
      return known;
    if (auto offset = stateOffsetOf.find(tensor); offset != stateOffsetOf.end())
      return b.advance(state, offset->second, 1);
    if (Value owner = schedule::ownerOf(tensor); owner != tensor)
      return placeOf(owner);
    if (auto constant = tensor.getDefiningOp<vt::ConstantOp>())
      return LLVM::AddressOfOp::create(b, symbols.globalFor(constant));
    return b.advance(
        arena, offsetsOf(tensor.getDefiningOp())[cast<OpResult>(tensor).getResultNumber()], 1);
  }

  Symbols &symbols;
  CodeBuilder b;
  Value arena;
  Value arguments;
  DenseMap<Value, Value> places;
  /// These become pointers only where used: thousands of live values would stall LLVM.
  Value state;
  DenseMap<Value, int64_t> stateOffsetOf;
};

/// Writes a kernel whose tile is one whole turn of a scan. The turn's temporaries, such as one
/// head's attention scores, exist only in the worker's scratch memory.
class TurnKernel : Sequencer {
public:
  TurnKernel(Block &entry, vt::ScanOp scan, Symbols &symbols)
      : Sequencer(entry, scan.getLoc(), symbols),
        temporaries(scan->getAttrOfType<IntegerAttr>(vt::kArenaBytesAttr).getInt()) {
    for (auto [position, tensor] :
         llvm::enumerate(llvm::concat<Value>(scan.getOperands(), scan.getResults())))
      places[tensor] = b.loadPointer(entry.getArgument(0), position);
    arena = entry.getArgument(2);
    innerScratch = b.advance(arena, temporaries, 1);
    reserveArguments(scan);
    runTurn(scan, entry.getArgument(1), 0);
    LLVM::ReturnOp::create(b, ValueRange());
  }

  int64_t scratchBytes() const { return temporaries + innerScratchBytes; }

private:
  void launch(const Launch &launch) override {
    innerScratchBytes = std::max(innerScratchBytes, launch.scratchBytes);
    b.loop(b.index(0), b.index(launch.tiles), 1, [&](Value tile) {
      LLVM::CallOp::create(b, launch.kernel, ValueRange{arguments, tile, innerScratch});
    });
  }

  int64_t temporaries;
  int64_t innerScratchBytes = 0;
  Value innerScratch;
};

/// Writes the host function of one entry point, which hands each kernel to the runtime.
class HostFunction : Sequencer {
public:
  HostFunction(Block &host, func::FuncOp graph, Symbols &symbols, uint32_t entry, EmittedCode &code)
      : Sequencer(host, graph.getLoc(), symbols), graph(graph), call(host.getArgument(0)),
        entry(entry), code(code) {}

  void emit(const DenseMap<StringAttr, int64_t> &stateOffsets) {
    state = field(offsetof(voltaic_call_v1_t, state));
    auto place = [&](Value tensor, StringAttr name, Value ports, int64_t &nextPort) {
      if (name)
        stateOffsetOf[tensor] = stateOffsets.at(name);
      else
        places[tensor] = b.loadPointer(ports, nextPort++);
    };
    Value inputs = field(offsetof(voltaic_call_v1_t, inputs));
    int64_t nextInput = 0;
    for (BlockArgument argument : graph.getArguments())
      place(argument, schedule::stateOf(argument), inputs, nextInput);
    Value outputs = field(offsetof(voltaic_call_v1_t, outputs));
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
  Value field(size_t offset) { return b.loadPointer(call, offset / sizeof(void *)); }

  void runScan(vt::ScanOp scan) override {
    if (!runsTurnsSideBySide(scan))
      return Sequencer::runScan(scan);
    int64_t turns = scan.getLengthAttr().getInt();
    int64_t scratchBytes = 0;
    LLVM::LLVMFuncOp kernel =
        symbols.addKernel(fmt::format("turns_{}", turns), scan.getLoc(), [&](Block &body) {
          scratchBytes = TurnKernel(body, scan, symbols).scratchBytes();
        });
    pass(llvm::to_vector(llvm::concat<Value>(scan.getOperands(), scan.getResults())));
    launch({kernel, turns, scratchBytes, turns * schedule::flopsOf(scan.getBody().front()),
            trafficOf(scan)});
  }

  void runGroup(vt::GroupOp group) override {
    if (!schedule::callsLibrary(group))
      return Sequencer::runGroup(group);
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only such groups are marked.
    schedule::OneDnnCall library = *schedule::describeForOneDnn(group);
    SmallVector<vt::Access> accesses = group.getAccesses();
    for (auto [position, pointer] : llvm::enumerate(library.pointers))
      b.store(b.advance(placeOf(accesses[pointer.access].tensor), pointer.start),
              b.advance(arguments, position, sizeof(void *)));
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
    Values operands{field(offsetof(voltaic_call_v1_t, launch)),
                    field(offsetof(voltaic_call_v1_t, launcher)),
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

struct EmitPass : schedule::TargetPass<EmitPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitPass)
  StringRef getArgument() const override { return "vt-emit-kernels"; }
  StringRef getDescription() const override { return "Generate CPU kernels and host code"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }
  void run(const schedule::Target &target) {
    if (getOperation()->hasAttr(vt::kArenaBytesAttr)) {
      emitKernels(getOperation(), target);
      return;
    }
    getOperation().emitError("must first go through `vt-plan-memory`");
    signalPassFailure();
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

void registerPasses() { PassRegistration<EmitPass>(); }

} // namespace voltaic::cpu
