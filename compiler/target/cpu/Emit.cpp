#include "compiler/target/cpu/Emit.h"

#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Ports.h"
#include "compiler/target/cpu/CommandTables.h"
#include "runtime/abi/Pieces.h"
#include "runtime/abi/voltaic_abi.h"

#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {

#define GEN_PASS_DEF_EMITKERNELSPASS
#include "compiler/target/cpu/Passes.h.inc"

namespace {

/// The tensors of a region's kernel, which are followed by the position of what its tiles divide.
SmallVector<Value> portsOf(vt::RegionOp region) {
  auto ports = llvm::to_vector(vt::tensorsReadBy(region));
  llvm::append_range(ports, region.getResults());
  return ports;
}

/// Writes the kernel of a parallel region. A tile's temporaries, such as the scores of a block of
/// queries, exist only in the worker's scratch memory.
class RegionKernel : Sequencer {
public:
  RegionKernel(Block &entry, vt::RegionOp region, ArrayRef<int64_t> extent, Symbols &symbols)
      : Sequencer(entry, region.getLoc(), symbols),
        temporaries(region->getAttrOfType<IntegerAttr>(vt::kArenaBytesAttr).getInt()) {
    int64_t position = 0;
    for (Value tensor : portsOf(region))
      places[tensor] = b.loadPointer(entry.getArgument(0), position++);
    Tile whole{TilePosition::load(b, b.loadPointer(entry.getArgument(0), position), extent.size()),
               vt::Shape(extent)};
    Pointer arena{entry.getArgument(2)};
    innerScratch = b.advance(arena, temporaries);
    reserveArguments(region);
    Value number = entry.getArgument(1);
    // Under a causal mask the last rows take longest, and they should not be left until the end.
    if (region.getBand())
      number = b.sub(b.index(vt::countTiles(extent, region.getTile()) - 1), number);
    runGuarded(region,
               [&](Value ignoresBand) { runTile(region, whole, number, arena, ignoresBand); });
    LLVM::ReturnOp::create(b, ValueRange());
  }

  int64_t scratchBytes() const { return temporaries + innerScratchBytes; }

private:
  void launch(const Launch &launch) override {
    innerScratchBytes = std::max(innerScratchBytes, launch.scratchBytes);
    pass(launch.arguments);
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
  HostFunction(Block &host, func::FuncOp graph, Symbols &symbols, CommandTables &tables,
               uint32_t entry, EmittedCode &code)
      : Sequencer(host, graph.getLoc(), symbols), host(host), tables(tables), graph(graph),
        call(host.getArgument(0)), entry(entry), code(code) {}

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
      place(schedule::aliasRootOf(returned.get()), schedule::stateOf(returned), outputs,
            nextOutput);

    reserveArguments(graph);
    runBlock(graph.front(), {field(offsetof(voltaic_call_v1_t, arena)), {}});
    LLVM::ReturnOp::create(b, ValueRange());
  }

private:
  Pointer field(size_t offset) { return fieldOfCall(b, call, offset); }

  void runRegion(vt::RegionOp region) override {
    if (!region.isParallel())
      return Sequencer::runRegion(region);
    Tile whole = wholeOf(region);
    int64_t scratchBytes = 0;
    LLVM::LLVMFuncOp kernel =
        symbols.addKernel(kernelStem(region), region.getLoc(), [&](Block &body) {
          scratchBytes = RegionKernel(body, region, whole.sizes, symbols).scratchBytes();
        });
    SmallVector<Address> addresses;
    for (Value port : portsOf(region))
      addresses.push_back(addressOf(port));
    addresses.push_back(vt::regionOf(region) ? share(whole.position) : originOf(whole));
    launch({region, kernel, vt::countTiles(whole.sizes, region.getTile()), scratchBytes,
            std::move(addresses)});
  }

  /// The position of an outermost region, which is all zeros.
  Address originOf(const Tile &whole) {
    const std::vector<char> zeros(TilePosition::slotsFor(whole.sizes.size()) * sizeof(int64_t));
    return {symbols.addressOf(b, zeros, vt::DType::I32).address};
  }

  void runGroup(vt::GroupOp group) override {
    if (!schedule::callsLibrary(group))
      return Sequencer::runGroup(group);
    flush();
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
    launchNow(addSite(group, {entry, kernelStem(group), b.getLoc(), group.getFlops(),
                              trafficOf(group), std::move(library.description)}),
              LLVM::ZeroOp::create(b, b.pointerType()), sumLength);
  }

  void launch(const Launch &launch) override {
    LLVM::LLVMFuncOp kernel = launch.kernel;
    auto group = dyn_cast<vt::GroupOp>(launch.op);
    int64_t flops =
        group ? schedule::flopsOf(group) : schedule::flopsOf(launch.op->getRegion(0).front());
    int64_t runs = runsOf(launch.op);
    uint32_t site = addSite(
        launch.op,
        {entry, kernel.getName().str(), b.getLoc(), flops / runs, trafficOf(launch.op) / runs, {}});
    site |= launch.halvings << schema::kHalvingsBit;
    pending.push_back({launch.arguments, kernel, site, launch.tiles});
    code.scratchBytes = std::max(code.scratchBytes, launch.scratchBytes);
  }

  void clearWord(Address word) override { pending.push_back({{word}}); }

  void flush() override {
    // Fewer commands share too few bases for a table to be shorter than their code.
    constexpr size_t kMinCommandsOfTable = 16;
    const std::vector<Command> commands = std::exchange(pending, {});
    if (commands.size() >= kMinCommandsOfTable)
      return tables.run(b, host, commands, call, arguments);
    for (const Command &command : commands) {
      if (!command.kernel) {
        Sequencer::clearWord(command.arguments.front());
        continue;
      }
      pass(command.arguments);
      Value kernel = LLVM::AddressOfOp::create(b, command.kernel);
      launchNow(command.site, kernel, b.index(command.tiles));
    }
  }

  void launchNow(uint32_t site, Value kernel, Value tiles) {
    Value number = b.constant(b.getI32Type(), b.getI32IntegerAttr(static_cast<int32_t>(site)));
    callRuntime(b, call, number, kernel, arguments, tiles);
  }

  /// The launches of an op for whole tiles of its region and for those at the edge share a site.
  uint32_t addSite(Operation *op, LaunchSite site) {
    size_t number = symbols.siteOf(op);
    if (number == code.launches.size())
      code.launches.push_back(std::move(site));
    return static_cast<uint32_t>(number);
  }

  Block &host;
  CommandTables &tables;
  std::vector<Command> pending;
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
  CommandTables tables(symbols);
  auto graphs = llvm::to_vector(module.getOps<func::FuncOp>());
  for (auto [entry, graph] : llvm::enumerate(graphs)) {
    LLVM::LLVMFuncOp host = symbols.addFunction(entrySymbol(target, entry),
                                                {LLVM::LLVMPointerType::get(module.getContext())},
                                                graph.getLoc(), LLVM::Linkage::External);
    host.setVisibility_(LLVM::Visibility::Hidden);
    // Optimising a long list of calls gains nothing, and takes more than linear time.
    host.setOptimizeNone(true);
    host.setNoInline(true);
    HostFunction(host.front(), graph, symbols, tables, entry, code).emit(stateOffsets);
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
