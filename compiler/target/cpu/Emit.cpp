#include "compiler/target/cpu/Emit.h"

#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Ports.h"
#include "compiler/target/cpu/Sequencer.h"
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
      number = b.sub(b.index(tileCountOf(region, extent) - 1), number);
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

/// Every field of `voltaic_call_v1_t` is a pointer.
Pointer fieldOfCall(CodeBuilder &b, Value call, size_t offset) {
  return b.loadPointer(call, static_cast<int64_t>(offset / sizeof(void *)));
}

/// Calls the runtime's `voltaic_launch_t`.
void callRuntime(CodeBuilder &b, Value call, Value site, Value kernel, Value arguments,
                 Value tiles) {
  Values operands{fieldOfCall(b, call, offsetof(voltaic_call_v1_t, launch)).address,
                  fieldOfCall(b, call, offsetof(voltaic_call_v1_t, launcher)).address,
                  site,
                  kernel,
                  arguments,
                  tiles};
  auto parameters = llvm::to_vector(ValueRange(operands).drop_front().getTypes());
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(b.getContext()), parameters);
  LLVM::CallOp::create(b, type, operands);
}

/// A launch or, without a kernel, the clearing of the word at its one argument.
struct Command {
  SmallVector<Address> arguments;
  LLVM::LLVMFuncOp kernel = nullptr;
  uint32_t site = 0;
  int64_t tiles = 0;
};

/// A long run of commands is a constant table, which costs far less to compile than their code. Its
/// words are i64, and name each pointer by its index in a list of bases that the caller fills.
class CommandTables {
public:
  explicit CommandTables(Symbols &symbols) : symbols(symbols) {}

  void run(CodeBuilder &b, Block &function, ArrayRef<Command> commands, Value call,
           Value arguments) {
    SmallVector<Value> bases;
    DenseMap<Value, int64_t> baseOfPointer;
    DenseMap<Operation *, int64_t> baseOfKernel{{nullptr, kNoKernel}};
    std::vector<int64_t> words;
    for (const Command &command : commands) {
      auto [kernel, isNewKernel] = baseOfKernel.try_emplace(command.kernel, bases.size());
      if (isNewKernel)
        bases.push_back(LLVM::AddressOfOp::create(b, command.kernel));
      words.insert(words.end(),
                   {kernel->second, command.site, command.tiles, std::ssize(command.arguments)});
      for (const Address &address : command.arguments) {
        auto [base, isNew] = baseOfPointer.try_emplace(address.base, bases.size());
        if (isNew)
          bases.push_back(address.base);
        words.insert(words.end(), {base->second, address.offset});
      }
    }

    // Slots that were made inside a loop would pile up on the stack.
    Value slots = CodeBuilder(b.getLoc(), &function, function.begin())
                      .stackSlots(b.pointerType(), std::ssize(bases));
    for (auto [index, base] : llvm::enumerate(bases))
      b.storePointer({base}, slots, static_cast<int64_t>(index));
    Pointer table = symbols.addressOf(
        b, {reinterpret_cast<const char *>(words.data()), words.size() * sizeof(int64_t)},
        vt::DType::I32);
    if (!walker)
      addWalker(b.getLoc());
    LLVM::CallOp::create(
        b, walker,
        ValueRange{call, arguments, slots, table.address, b.index(std::ssize(commands))});
  }

private:
  /// The words of a command, which a base and an offset for each argument follow.
  enum Word : uint8_t { KernelWord, SiteWord, TilesWord, CountWord, FirstArgumentWord };
  static constexpr int64_t kNoKernel = -1;

  void addWalker(Location location) {
    CodeBuilder b(location, location.getContext());
    Type pointer = b.pointerType();
    walker = symbols.addFunction("commands.0", {pointer, pointer, pointer, pointer, b.getI64Type()},
                                 location, LLVM::Linkage::Internal);
    b.setInsertionPointToEnd(&walker.front());
    Value call = walker.getArgument(0);
    const Pointer arguments{walker.getArgument(1), sizeof(void *)};
    const Pointer bases{walker.getArgument(2), sizeof(void *)};
    const Pointer table{walker.getArgument(3), sizeof(int64_t)};
    auto baseAt = [&](Value index) { return b.load(pointer, b.advance(bases, index)); };
    auto runCommand = [&](Value, const Values &first) {
      auto word = [&](Value at, int64_t more) {
        return b.load(b.getI64Type(), b.advance(table, b.add(at, more)));
      };
      auto skipArguments = [&](Value count) {
        return b.add(b.add(first[0], FirstArgumentWord), b.mul(count, 2));
      };
      Value count = word(first[0], CountWord);
      b.loop(b.index(0), count, 1, [&](Value position) {
        Value at = skipArguments(position);
        const Pointer base{baseAt(word(at, 0))};
        const Pointer argument = b.advance(base, word(at, 1));
        b.store(argument.address, b.advance(arguments, position));
      });
      Value kernel = word(first[0], KernelWord);
      auto launch = [&] {
        Value site = arith::TruncIOp::create(b, b.getI32Type(), word(first[0], SiteWord));
        Value tiles = word(first[0], TilesWord);
        callRuntime(b, call, site, baseAt(kernel), arguments.address, tiles);
      };
      auto clear = [&] {
        b.store(b.zero(b.getI32Type()), b.loadPointer(arguments.address, 0).as(vt::DType::I32));
      };
      b.when(b.less(b.index(kNoKernel), kernel), launch, clear);
      return Values{skipArguments(count)};
    };
    b.loop(b.index(0), walker.getArgument(4), 1, {b.index(0)}, runCommand);
    LLVM::ReturnOp::create(b, ValueRange());
  }

  Symbols &symbols;
  /// The function that runs a table. All entry points share it.
  LLVM::LLVMFuncOp walker;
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
    launch({region, kernel, tileCountOf(region, whole.sizes), scratchBytes, std::move(addresses)});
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
