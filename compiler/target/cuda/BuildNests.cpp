// Gives every tensor a buffer, and turns a plan into launches and the loops around them.
#include "compiler/schedule/Storage.h"
#include "compiler/target/cuda/Nests.h"
#include "compiler/target/cuda/Passes.h"

#include <numeric>

using namespace mlir;

namespace voltaic::cuda {
namespace {

using schema::GpuSpace;

/// The flags that one kernel clears are limited, because each may need a parameter of its own.
constexpr size_t kMaxFlagsInTask = 256;

View wholeOf(Buffer &buffer) { return {&buffer, 0, buffer.elements, {}}; }

/// The flag that `tensor` is a mere copy of, or null.
Value flagCopiedTo(Value tensor) {
  auto copy = tensor.getDefiningOp<vt::GroupOp>();
  bool copiesFlag =
      copy && copy.isCopy() && copy.getSizes().empty() && vt::isFlag(copy.getOperand(0));
  return copiesFlag ? copy.getOperand(0) : Value();
}

/// Whether an iteration has done with `carried` by the time that it writes `next`.
bool canOverwrite(Value carried, Value next) {
  next = vt::producedAs(next);
  auto writer = next.getDefiningOp<vt::GroupOp>();
  // A flag is cleared before the iteration, a tile with a band may have to run again, and a
  // quantizer reads each element in several blocks.
  if (writer.isFlag(next) || vt::bandedRegionOf(writer) || writer.getKind() == GroupKind::Quantize)
    return false;
  auto isCarried = [&](Value tensor) { return vt::storageRootOf(tensor) == carried; };
  SmallVector<vt::Access> accesses = writer.getAccesses();
  vt::Indices written = std::ranges::find(accesses, next, &vt::Access::tensor)->indices;
  bool isSafe = !(writer.getLive() && isCarried(writer.getLive())) &&
                llvm::all_of(accesses, [&](const vt::Access &access) {
                  return !isCarried(access.tensor) ||
                         (access.tensor == carried && access.role == vt::Access::Role::Input &&
                          access.indices == written);
                });
  bool isWritten = false;
  carried.getParentBlock()->walk<WalkOrder::PreOrder>([&](Operation *op) {
    isSafe &= !isWritten || op == writer || llvm::none_of(op->getOperands(), isCarried);
    // In a serial region, even the ops before the writer run again after it.
    auto region = dyn_cast<vt::RegionOp>(op);
    isWritten |= op == writer || (region && !region.isParallel() && region->isAncestor(writer));
  });
  return isSafe;
}

/// Starts the view of a slice where the slice does, so that all slices can share one kernel.
void moveViewsToSlices(Nest &nest) {
  for (Operand &operand : llvm::concat<Operand>(nest.terms, nest.inputs)) {
    int64_t uses = 0;
    nest.forEachOperand(
        [&](const Operand &other, bool) { uses += other.view.buffer == operand.view.buffer; });
    if (uses > 1 || operand.start < kVector || !operand.computed.empty() ||
        llvm::any_of(operand.strides, [](int64_t stride) { return stride < 0; }))
      continue;
    operand.view.start += operand.start / kVector * kVector;
    operand.start %= kVector;
    operand.view.elements = operand.start + 1;
    for (auto [stride, size] : llvm::zip_equal(operand.strides, nest.sizes))
      operand.view.elements += stride * (size - 1);
  }
}

/// Whether the tiles after the first would add nothing to any result of a serial region.
bool needsOnlyFirstTile(vt::RegionOp region) {
  return llvm::all_of(region.getYielded(), [](Value result) {
    auto group = result.getDefiningOp<vt::GroupOp>();
    if (!group || !endsInFirstChain(group))
      return false;
    const vt::Shape tile = vt::tileSizesOf(group);
    const size_t parallel = group.getSizes().size();
    return ArrayRef(tile).take_front(parallel) == group.getSizes() &&
           llvm::product_of(ArrayRef(tile).drop_front(parallel)) >= vt::kChainLength;
  });
}

class NestBuilder {
public:
  NestBuilder(ModuleOp module, Program &program) : program(program) {
    for (vt::StateOp state : module.getOps<vt::StateOp>()) {
      Buffer &buffer = addBuffer(GpuSpace::State, cast<RankedTensorType>(state.getType()));
      buffer.offset = program.stateBytes;
      program.stateBytes += llvm::alignTo(buffer.bytes(), kLineBytes);
      states[state.getNameAttr()] = &buffer;
    }
  }

  std::vector<Task> collect(func::FuncOp function) {
    auto portFor = [&](Value tensor, StringAttr state, GpuSpace space, uint32_t &ports) {
      if (state)
        return wholeOf(*states.at(state));
      Buffer &buffer = addBuffer(space, vt::typeOf(tensor));
      buffer.port = ports++;
      return wholeOf(buffer);
    };
    uint32_t inputs = 0;
    for (BlockArgument argument : function.getArguments())
      views[argument] = portFor(argument, schedule::stateOf(argument), GpuSpace::Input, inputs);
    uint32_t outputs = 0;
    for (OpOperand &returned : schedule::returnedBy(function)) {
      StringAttr state = schedule::stateOf(returned);
      View view = portFor(returned.get(), state, GpuSpace::Output, outputs);
      views[schedule::aliasRootOf(returned.get())] = view;
      if (Value flag = flagCopiedTo(returned.get());
          flag && !state && views.try_emplace(flag, view).second)
        elidedCopies.insert(returned.get().getDefiningOp());
    }
    std::vector<Task> tasks;
    addSequence(function.front(), tasks);
    return tasks;
  }

private:
  /// The flags of a function, or of one iteration of a scan.
  struct Resets {
    size_t depth;
    /// The kernels that clear them, which run before anything else.
    std::vector<Task> tasks = {};
    DenseSet<const Buffer *> cleared = {};
  };

  /// The tile that an enclosing serial region has reached along one of its loops.
  struct Piece {
    vt::RegionOp region;
    size_t loop;
    /// The size of a whole tile, the number of tiles, and the number of this one.
    int64_t tile, count, index;
    int64_t size;
    /// The depth of the loop of launches that goes on to the next tiles, if there is one.
    std::optional<size_t> depth;

    /// Moves `view` by `distance` for each tile before this one.
    void advance(View &view, int64_t distance) const {
      view.start += index * distance;
      if (!depth || distance == 0)
        return;
      view.iterationStrides.resize(std::max(view.iterationStrides.size(), *depth + 1));
      view.iterationStrides[*depth] += distance;
    }
  };

  /// What a sum hands from one piece to the next.
  struct Carry {
    Buffer *totals;
    /// The unfinished chains, if a piece may end inside one.
    Buffer *chains;
  };

  Buffer &addBuffer(GpuSpace space, RankedTensorType type) {
    return program.buffers.emplace_back(Buffer{space, vt::dtypeOf(type), type.getNumElements()});
  }

  void addSequence(Block &block, std::vector<Task> &tasks) {
    Resets own{depth};
    Resets *outer = std::exchange(resets, &own);
    std::vector<Task> body;
    addBlock(block, body);
    resets = outer;
    llvm::move(llvm::concat<Task>(own.tasks, body), std::back_inserter(tasks));
  }

  void addBlock(Block &block, std::vector<Task> &tasks) {
    depths[&block] = depth;
    for (Operation &op : block) {
      auto region = dyn_cast<vt::RegionOp>(op);
      if (auto scan = dyn_cast<vt::ScanOp>(op)) {
        addScan(scan, tasks);
      } else if (region && region.isParallel()) {
        placeTiles(tasks.emplace_back(describeKernel(
            region, [&](vt::GroupOp group) { return nestOf(group); },
            [&](Value tensor) { return viewOf(tensor); }, program)));
      } else if (region) {
        addPieces(region, 0, tasks);
      } else if (isa<vt::GroupOp>(op) && !elidedCopies.contains(&op)) {
        moveViewsToSlices(tasks.emplace_back().nests.emplace_back(nestOf(cast<vt::GroupOp>(op))));
      }
    }
  }

  /// Calls `fill` for the body of a loop of launches, or for `tasks` if there is one iteration.
  void addLoop(int64_t iterations, std::string_view reason, std::vector<Task> &tasks,
               function_ref<void(std::vector<Task> &, std::optional<size_t> depth)> fill) {
    if (iterations == 1)
      fill(tasks, std::nullopt);
    if (iterations <= 1)
      return;
    Task loop{.nests = {}, .iterations = iterations, .reason = reason};
    fill(loop.body, depth++);
    --depth;
    tasks.push_back(std::move(loop));
  }

  /// Each copy of a body gets temporaries of its own, whose live ranges then stay short.
  void forgetTemporaries(Operation *owner) {
    owner->getRegion(0).walk<WalkOrder::PreOrder>([&](Operation *op) {
      for (Value result : op->getResults())
        views.erase(result);
      return isa<vt::GroupOp>(op) ? WalkResult::skip() : WalkResult::advance();
    });
  }

  View viewOf(Value tensor) {
    tensor = vt::storageRootOf(tensor);
    if (auto known = views.find(tensor); known != views.end())
      return known->second;
    if (auto constant = tensor.getDefiningOp<vt::ConstantOp>())
      return wholeOf(constantFor(constant.getValue(), vt::typeOf(constant),
                                 [&] { return schedule::contentsOf(constant); }));
    if (Value root = schedule::aliasRootOf(tensor); root != tensor)
      return viewOf(root);
    size_t own = vt::isFlag(tensor) ? resets->depth : depths.lookup(tensor.getParentBlock());
    return views[tensor] = wholeOf(*addBufferFor(tensor, own, program));
  }

  Buffer &constantFor(Attribute value, RankedTensorType type, auto contents) {
    Buffer *&buffer = constants[value];
    if (buffer)
      return *buffer;
    buffer = &addBuffer(GpuSpace::Constants, type);
    buffer->offset = std::ssize(program.constants);
    llvm::append_range(program.constants, contents());
    program.constants.resize(llvm::alignTo(program.constants.size(), kLineBytes));
    return *buffer;
  }

  // ---- Scans ----

  /// A carried value that cannot be updated in place alternates between two buffers, so no
  /// iteration has to copy it. The loop then takes two iterations at a time.
  void addScan(vt::ScanOp scan, std::vector<Task> &tasks) {
    std::array<SmallVector<View>, 2> carried;
    for (auto [index, initial] : llvm::enumerate(scan.getInitial())) {
      bool isInPlace =
          canOverwrite(scan.getBody().getArgument(index), scan.getYield()->getOperand(index));
      carried[0].push_back(viewOf(initial));
      carried[1].push_back(isInPlace ? viewOf(initial)
                                     : wholeOf(*addBufferFor(initial, depth, program)));
    }
    const int64_t length = scan.getLengthAttr().getInt();
    const int64_t unroll = carried[0] == carried[1] ? 1 : 2;
    auto addIteration = [&](int64_t number, std::vector<Task> &into, std::optional<size_t> loop) {
      forgetTemporaries(scan);
      auto itemOf = [&](Value sequence, Value item) {
        View view = viewOf(sequence);
        view.elements = vt::typeOf(item).getNumElements();
        view.start += (scan.getReverse() ? length - 1 - number : number) * view.elements;
        if (loop) {
          view.iterationStrides.resize(*loop);
          view.iterationStrides.push_back((scan.getReverse() ? -unroll : unroll) * view.elements);
        }
        return view;
      };
      auto place = [&](Value inside, View view) { views[inside] = std::move(view); };
      for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
        place(argument, index < scan.getCarriedCount() ? carried[number % 2][index]
                        : scan.isSequence(index)       ? itemOf(scan.getOperand(index), argument)
                                                       : viewOf(scan.getOperand(index)));
      for (auto [index, yielded] : llvm::enumerate(scan.getYield()->getOperands()))
        place(yielded, index < scan.getCarriedCount() ? carried[1 - number % 2][index]
                                                      : itemOf(scan.getResult(index), yielded));
      addSequence(scan.getBody().front(), into);
    };
    addLoop(length / unroll,
            scan.getCarriedCount() > 0 ? "each iteration needs the one before"
                                       : "all iterations at once would take too much memory",
            tasks, [&](std::vector<Task> &into, std::optional<size_t> loop) {
              for (int64_t number : llvm::seq(unroll))
                addIteration(number, into, loop);
            });
    if (length % unroll != 0)
      addIteration(length - 1, tasks, std::nullopt);
    for (auto [result, view] : llvm::zip(scan.getResults(), carried[length % 2]))
      views[result] = view;
  }

  // ---- Serial regions ----

  /// The first and the last tile of a carried sum need kernels of their own, and so does a last
  /// tile that is short. The tiles between them are a loop.
  void addPieces(vt::RegionOp region, size_t loop, std::vector<Task> &tasks) {
    if (loop == region.getSizes().size()) {
      forgetTemporaries(region);
      return addBlock(region.getBody().front(), tasks);
    }
    int64_t extent = region.getSizes()[loop];
    for (const Piece &outer : pieces)
      extent = outer.loop == loop ? outer.size : extent;
    const int64_t tile = region.getTile()[loop];
    if (tile >= extent)
      return addPieces(region, loop + 1, tasks);
    const int64_t count = needsOnlyFirstTile(region) ? 1 : llvm::divideCeilSigned(extent, tile);

    bool carries = llvm::any_of(region.getOps<vt::GroupOp>(), [&](vt::GroupOp group) {
      return vt::alongOf(group)[loop] >= std::ssize(group.getSizes());
    });
    auto addRun = [&](int64_t begin, int64_t end) {
      addLoop(end - begin, "the tensors that these steps pass on exist one piece at a time", tasks,
              [&](std::vector<Task> &into, std::optional<size_t> own) {
                pieces.push_back(
                    {region, loop, tile, count, begin, std::min(tile, extent - begin * tile), own});
                addPieces(region, loop + 1, into);
                pieces.pop_back();
              });
    };
    const int64_t begin = carries ? 1 : 0;
    const int64_t end = std::max(begin, carries || extent % tile != 0 ? count - 1 : count);
    addRun(0, begin);
    addRun(begin, end);
    addRun(end, count);
  }

  /// The nest of `group` for the current pieces.
  Nest nestOf(vt::GroupOp group) {
    Nest nest = describeGroup(group, [&](Value tensor) { return viewOf(tensor); });
    // This divides the distance from the sum's first term to that of each piece.
    int64_t grain = nest.part ? nest.part->grain : vt::kChainLength;
    bool isFirst = true;
    bool isLast = true;
    for (const Piece &piece : pieces)
      if (int64_t loop = vt::alongOf(group)[piece.loop]; loop >= nest.parallelLoops) {
        grain = std::gcd(grain,
                         piece.tile * llvm::product_of(ArrayRef(nest.sizes).drop_front(loop + 1)));
        isFirst &= piece.index == 0;
        isLast &= piece.index == piece.count - 1;
      }
    const bool cutsChains =
        !nest.isOneChain() && !nest.multipliesInt8() && grain % vt::kChainLength != 0;
    for (const Piece &piece : pieces)
      narrowToPiece(nest, group, vt::alongOf(group)[piece.loop], piece,
                    /*countsTerms=*/nest.part || cutsChains);
    if (nest.part) {
      nest.part->grain = grain;
      nest.findPartOperands();
    }
    if (!isFirst || !isLast)
      addCarry(nest, carries[group], isFirst, isLast, cutsChains);
    for (const Operand &result : nest.results)
      if (result.isFlag && !result.view.buffer->isShared)
        addReset(result.view, nest.location);
    return nest;
  }

  void addCarry(Nest &nest, Carry &carry, bool isFirst, bool isLast, bool cutsChains) {
    auto addSums = [&] {
      return program.addTemporary(vt::kAccumulatorType, nest.points().size(), depth);
    };
    auto operandOf = [&](Buffer *sums) {
      return denseOperand(sums, nest.points(), nest.sizes.size());
    };
    if (isFirst)
      carry = {addSums(), cutsChains ? addSums() : nullptr};
    std::optional<Operand> start = isFirst ? nest.start : operandOf(carry.totals);
    if (!isLast)
      nest.storeSums(carry.totals);
    nest.start = std::move(start);
    if (cutsChains)
      nest.openChain = {operandOf(carry.chains), !isFirst, !isLast};
  }

  /// The views of tensors from outside the region move with the piece. So a kernel needs to know
  /// where its piece begins only if it computes with the index.
  void narrowToPiece(Nest &nest, vt::GroupOp group, int64_t loop, const Piece &piece,
                     bool countsTerms) {
    bool needsOrigin = (countsTerms && loop >= nest.parallelLoops) ||
                       (group.getLive() && loop == nest.parallelLoops);
    group.walk([&](vt::IndexOp index) { needsOrigin |= index.getLoopAttr().getInt() == loop; });
    SmallVector<vt::Access> accesses = group.getAccesses();
    for (auto [operand, access] :
         llvm::zip(llvm::concat<Operand>(nest.terms, nest.inputs, nest.results), accesses)) {
      needsOrigin |= operand.computesWith(loop);
      if (piece.tile % kVector != 0)
        operand.alignedLoops &= ~(uint64_t{1} << loop);
      if (piece.region->isAncestor(
              vt::storageRootOf(access.tensor).getParentBlock()->getParentOp()))
        continue;
      int64_t stride = operand.strides[loop];
      if (operand.blocks) {
        if (stride != 0)
          operand.blocks->pieces.push_back(nest.origins.size());
        needsOrigin |= stride != 0;
        continue;
      }
      int64_t unused = (nest.sizes[loop] - piece.size) * std::abs(stride);
      operand.view.elements -= unused;
      if (stride < 0) {
        operand.start -= unused;
        operand.view.start += unused;
      }
      piece.advance(operand.view, piece.tile * stride);
    }
    if (needsOrigin) {
      nest.cut(Cut::Piece, loop, nest.origins.size(), piece.size, piece.size);
      nest.origins.push_back(originOf(piece, nest.sizes.size()));
    }
    nest.flops = std::llround(double(nest.flops) * double(piece.size) /
                              double(needsOrigin ? nest.cuts.back().whole : nest.sizes[loop]));
    nest.sizes[loop] = piece.size;
  }

  /// A launch takes only pointers, so it finds the origin of its piece in a table.
  Operand originOf(const Piece &piece, size_t loops) {
    SmallVector<int32_t> origins;
    for (int64_t index : llvm::seq(piece.count))
      origins.push_back(static_cast<int32_t>(index * piece.tile));
    auto type =
        RankedTensorType::get(piece.count, IntegerType::get(piece.region->getContext(), 32));
    Buffer &table = constantFor(DenseElementsAttr::get(type, ArrayRef(origins)), type, [&] {
      return ArrayRef(reinterpret_cast<const char *>(origins.data()), origins.size_in_bytes());
    });
    Operand origin = denseOperand(&table, {}, loops);
    origin.view.elements = 1;
    piece.advance(origin.view, 1);
    return origin;
  }

  void addReset(const View &flag, Location location) {
    if (!resets->cleared.insert(flag.buffer).second)
      return;
    if (resets->tasks.empty() || resets->tasks.back().nests.size() == kMaxFlagsInTask)
      resets->tasks.emplace_back();
    Nest reset{GroupKind::Map, location, {1}, 1};
    reset.results.push_back(denseOperand(flag.buffer, reset.points(), 1));
    reset.results.back().view = flag;
    resets->tasks.back().nests.push_back(std::move(reset));
  }

  Program &program;
  DenseMap<StringAttr, Buffer *> states;
  DenseMap<Attribute, Buffer *> constants;
  DenseMap<Value, View> views;
  DenseSet<Operation *> elidedCopies;
  DenseMap<Operation *, Carry> carries;
  SmallVector<Piece> pieces;
  Resets *resets = nullptr;
  /// The number of enclosing loops, now and where each block was entered.
  size_t depth = 0;
  DenseMap<Block *, size_t> depths;
};

} // namespace

void buildNests(ModuleOp module, Program &program) {
  NestBuilder builder(module, program);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    program.entries.push_back(builder.collect(function));
}

} // namespace voltaic::cuda
