#include "compiler/cpu/Emit.h"

#include "compiler/cpu/Kernel.h"
#include "compiler/plan/Passes.h"
#include "compiler/plan/Ports.h"
#include "compiler/plan/Storage.h"
#include "compiler/plan/TargetPass.h"
#include "runtime/abi/voltaic_abi.h"

#include <llvm/Support/SaveAndRestore.h>
#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <fmt/format.h>
#include <fmt/ranges.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

void emitBlock(Kernel &kernel, const BlockBounds &block) {
  vt::GroupKind kind = kernel.group.getKind();
  if (kind == vt::GroupKind::Map)
    emitMap(kernel, block);
  else if (kind == vt::GroupKind::Relayout)
    emitRelayout(kernel, block);
  else if (kind == vt::GroupKind::Scatter)
    emitScatter(kernel, block);
  else if (kernel.nest.vectorizesSum())
    emitRowReduction(kernel, block);
  else if (kind == vt::GroupKind::SumLanes)
    emitLaneSums(kernel, block);
  else
    emitTiledReduction(kernel, block);
}

/// The symbols that all entry points share: kernels and constants.
class Symbols {
public:
  Symbols(ModuleOp module, const plan::Target &target) : module(module), target(target) {}

  LLVM::LLVMFuncOp addFunction(StringRef name, ArrayRef<Type> arguments, Location location,
                               LLVM::Linkage linkage) {
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    auto type =
        LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(module.getContext()), arguments);
    auto function = LLVM::LLVMFuncOp::create(builder, location, name, type, linkage);
    function.addEntryBlock(builder);
    return function;
  }

  /// The group's kernel, which equal groups share, and its tiling.
  std::pair<LLVM::LLVMFuncOp, Tiling> kernelFor(vt::GroupOp group) {
    CodeBuilder types(group.getLoc(), group.getContext());
    std::string shape = fmt::format("{}_{}", vt::stringifyGroupKind(group.getKind()).str(),
                                    fmt::join(group.getLoopSizes(), "x"));
    SmallVector<LLVM::LLVMFuncOp> &alike = kernels[shape];
    LLVM::LLVMFuncOp function =
        addFunction(fmt::format("{}.{}", shape, alike.size()),
                    {types.pointerType(), types.getI64Type(), types.pointerType()}, group.getLoc(),
                    LLVM::Linkage::Internal);
    Kernel kernel(group, target, function.front());
    kernel.forEachBlock([&](const BlockBounds &block) { emitBlock(kernel, block); });
    LLVM::ReturnOp::create(kernel.b, ValueRange());

    for (LLVM::LLVMFuncOp known : alike)
      if (OperationEquivalence::isRegionEquivalentTo(&known.getBody(), &function.getBody(),
                                                     OperationEquivalence::IgnoreLocations)) {
        function.erase();
        return {known, kernel.tiling};
      }
    alike.push_back(function);
    return {function, kernel.tiling};
  }

  LLVM::GlobalOp globalFor(vt::ConstantOp constant) {
    LLVM::GlobalOp &global = globals[constant.getValue()];
    if (global)
      return global;
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    SmallVector<int32_t> words;
    for (Attribute element : constant.getValue().getValues<Attribute>()) {
      auto real = dyn_cast<FloatAttr>(element);
      APInt bits = real ? real.getValue().bitcastToAPInt() : cast<IntegerAttr>(element).getValue();
      words.push_back(static_cast<int32_t>(bits.getZExtValue()));
    }
    global = LLVM::GlobalOp::create(
        builder, constant.getLoc(), LLVM::LLVMArrayType::get(builder.getI32Type(), words.size()),
        /*isConstant=*/true, LLVM::Linkage::Internal, fmt::format("constant.{}", globals.size()),
        builder.getI32TensorAttr(words), VOLTAIC_ALIGNMENT);
    return global;
  }

private:
  ModuleOp module;
  const plan::Target &target;
  llvm::StringMap<SmallVector<LLVM::LLVMFuncOp>> kernels;
  DenseMap<Attribute, LLVM::GlobalOp> globals;
};

/// Writes the host function of one entry point: a launch for each group.
class HostEmitter {
public:
  HostEmitter(func::FuncOp graph, LLVM::LLVMFuncOp host, Symbols &symbols,
              const DenseMap<StringAttr, int64_t> &stateOffsets)
      : graph(graph), symbols(symbols), stateOffsets(stateOffsets),
        b(graph.getLoc(), &host.front(), host.front().end()), call(host.getArgument(0)) {}

  void emit(uint32_t entry, EmittedCode &code) {
    placePorts();
    int64_t mostArguments = 0;
    graph.walk([&](vt::GroupOp group) {
      mostArguments =
          std::max<int64_t>(mostArguments, group->getNumOperands() + group->getNumResults());
    });
    arguments = b.stackSlots(b.pointerType(), mostArguments);
    emitLaunches(graph.front(), entry, code);
    LLVM::ReturnOp::create(b, ValueRange());
  }

private:
  void emitLaunches(Block &block, uint32_t entry, EmittedCode &code) {
    for (Operation &op : block) {
      b.setLoc(op.getLoc());
      if (auto scan = dyn_cast<vt::ScanOp>(op)) {
        llvm::SaveAndRestore inBody(arenaStart, arenaStart);
        b.loop(b.index(0), b.index(scan.getLengthAttr().getInt()), 1, [&](Value turn) {
          enterBody(scan, turn);
          emitLaunches(scan.getBody().front(), entry, code);
        });
      } else if (auto group = dyn_cast<vt::GroupOp>(op)) {
        auto [kernel, tiling] = symbols.kernelFor(group);
        passArguments(group);
        launch(code.launches.size(), kernel, tiling.launchTiles());
        code.launches.push_back({entry, kernel.getName().str(), group.getLoc(), group.getFlops()});
        code.scratchBytes = std::max(code.scratchBytes, tiling.scratchBytes);
      }
    }
  }

  /// The body reads and writes its items where they lie in their sequences.
  void enterBody(vt::ScanOp scan, Value turn) {
    if (scan.getReverse())
      turn = b.sub(b.index(scan.getLengthAttr().getInt() - 1), turn);
    auto placeIn = [&](Value outside, bool isSequence) {
      int64_t stride = isSequence ? plan::storageOf(vt::typeOf(outside)).strides.front() : 0;
      return b.advance(placeOf(outside), b.mul(turn, stride));
    };
    for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
      places[argument] = placeIn(scan.getOperand(index), scan.isSequence(index));
    for (auto [index, yielded] : llvm::enumerate(scan.getYield()->getOperands()))
      places[yielded] = placeIn(scan.getResult(index), index >= scan.getCarriedCount());
    arenaStart += scan->getAttrOfType<DenseI64ArrayAttr>(plan::kOffsetsAttr).asArrayRef().back();
  }

  /// Every field of `voltaic_call_v1_t` is a pointer.
  Value field(size_t offset) { return b.loadPointer(call, offset / sizeof(void *)); }

  void placePorts() {
    Value state = field(offsetof(voltaic_call_v1_t, state));
    auto place = [&](Value tensor, StringAttr name, Value ports, int64_t &nextPort) {
      places[tensor] =
          name ? b.advance(state, stateOffsets.at(name), 1) : b.loadPointer(ports, nextPort++);
    };
    Value inputs = field(offsetof(voltaic_call_v1_t, inputs));
    int64_t nextInput = 0;
    for (BlockArgument argument : graph.getArguments())
      place(argument, plan::stateOf(argument), inputs, nextInput);
    Value outputs = field(offsetof(voltaic_call_v1_t, outputs));
    int64_t nextOutput = 0;
    for (OpOperand &returned : plan::returnedBy(graph))
      place(returned.get(), plan::stateOf(returned), outputs, nextOutput);
  }

  Value placeOf(Value tensor) {
    tensor = plan::ownerOf(tensor);
    if (Value known = places.lookup(tensor))
      return known;
    if (auto constant = tensor.getDefiningOp<vt::ConstantOp>())
      return LLVM::AddressOfOp::create(b, symbols.globalFor(constant));
    auto offsets = tensor.getDefiningOp()->getAttrOfType<DenseI64ArrayAttr>(plan::kOffsetsAttr);
    return b.advance(field(offsetof(voltaic_call_v1_t, arena)),
                     arenaStart + offsets[cast<OpResult>(tensor).getResultNumber()], 1);
  }

  void passArguments(vt::GroupOp group) {
    Values tensors;
    for (const vt::Access &access : group.getAccesses())
      tensors.push_back(access.tensor);
    if (group.getLive())
      tensors.push_back(group.getLive());
    for (auto [position, tensor] : llvm::enumerate(tensors))
      b.store(placeOf(tensor), b.advance(arguments, position, sizeof(void *)));
    for (Value result : group.getResults())
      if (group.isFlag(result))
        b.store(b.zero(b.getI32Type()), placeOf(result));
  }

  void launch(size_t site, LLVM::LLVMFuncOp kernel, int64_t tiles) {
    Values operands{field(offsetof(voltaic_call_v1_t, launch)),
                    field(offsetof(voltaic_call_v1_t, launcher)),
                    b.constant(b.getI32Type(), b.getI32IntegerAttr(site)),
                    LLVM::AddressOfOp::create(b, kernel),
                    arguments,
                    b.index(tiles)};
    auto parameters = llvm::to_vector(ValueRange(operands).drop_front().getTypes());
    auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), parameters);
    LLVM::CallOp::create(b, type, operands);
  }

  func::FuncOp graph;
  Symbols &symbols;
  const DenseMap<StringAttr, int64_t> &stateOffsets;
  CodeBuilder b;
  Value call;
  Value arguments;
  int64_t arenaStart = 0;
  DenseMap<Value, Value> places;
};

struct EmitPass : plan::TargetPass<EmitPass> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EmitPass)
  StringRef getArgument() const override { return "vt-emit-kernels"; }
  StringRef getDescription() const override { return "Generate CPU kernels and host code"; }
  void getDependentDialects(DialectRegistry &registry) const override {
    registerDialects(registry);
  }
  void run(const plan::Target &target) {
    if (getOperation()->hasAttr(plan::kArenaBytesAttr)) {
      emitKernels(getOperation(), target);
      return;
    }
    getOperation().emitError("must first go through `vt-plan-memory`");
    signalPassFailure();
  }
};

} // namespace

std::string entrySymbol(const plan::Target &target, size_t entry) {
  return fmt::format("{}.entry{}", target.name, entry);
}

EmittedCode emitKernels(ModuleOp module, const plan::Target &target) {
  auto planned = llvm::to_vector(llvm::make_pointer_range(module.getOps()));
  DenseMap<StringAttr, int64_t> stateOffsets;
  for (vt::StateOp state : module.getOps<vt::StateOp>())
    stateOffsets[state.getNameAttr()] =
        state->getAttrOfType<IntegerAttr>(plan::kOffsetAttr).getInt();

  EmittedCode code;
  Symbols symbols(module, target);
  auto graphs = llvm::to_vector(module.getOps<func::FuncOp>());
  for (auto [entry, graph] : llvm::enumerate(graphs)) {
    LLVM::LLVMFuncOp host = symbols.addFunction(entrySymbol(target, entry),
                                                {LLVM::LLVMPointerType::get(module.getContext())},
                                                graph.getLoc(), LLVM::Linkage::External);
    host.setVisibility_(LLVM::Visibility::Hidden);
    HostEmitter(graph, host, symbols, stateOffsets).emit(entry, code);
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
