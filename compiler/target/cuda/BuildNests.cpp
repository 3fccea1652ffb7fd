// Gives every tensor a buffer, and turns each group into a loop nest over those buffers.
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"
#include "compiler/target/cuda/Passes.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

using schema::GpuSpace;

/// The flags that one kernel clears are limited, because each may need a parameter of its own.
constexpr size_t kMaxFlagsInTask = 256;

int64_t elementsOf(Value tensor) { return vt::typeOf(tensor).getNumElements(); }

/// Where a tensor lies in the first of the iterations that run in parallel.
struct Place {
  View view;
  /// For each enclosing scan, outermost first, the distance between the tensors of two parallel
  /// iterations. Missing distances are 0.
  SmallVector<int64_t, 2> parallelStrides;
};

Place wholeOf(Buffer &buffer) { return {{&buffer, 0, buffer.elements, {}}, {}}; }

/// The flag that `tensor` is a mere copy of, or null.
Value flagCopiedTo(Value tensor) {
  auto copy = tensor.getDefiningOp<vt::GroupOp>();
  if (!copy || !copy.isCopy() || !copy.getSizes().empty())
    return {};
  auto raiser = copy.getOperand(0).getDefiningOp<vt::GroupOp>();
  return raiser && raiser.isFlag(copy.getOperand(0)) ? copy.getOperand(0) : Value();
}

/// How many iterations of `scan` run in parallel, if a temporary may have `maxElements` for all.
int64_t parallelIterationsOf(vt::ScanOp scan, int64_t maxElements) {
  if (scan.getCarriedCount() > 0)
    return 1;
  int64_t largest = 1;
  scan.walk([&](vt::GroupOp group) {
    largest = std::max(largest, ShapedType::getNumElements(group.getSizes()));
  });
  int64_t length = scan.getLengthAttr().getInt();
  int64_t iterations = std::clamp<int64_t>(maxElements / largest, 1, length);
  while (length % iterations != 0)
    --iterations;
  return iterations;
}

class NestBuilder {
public:
  NestBuilder(ModuleOp module, Program &program, const GpuTarget &gpu)
      : program(program), gpu(gpu) {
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
      places[argument] = portFor(argument, schedule::stateOf(argument), GpuSpace::Input, inputs);
    uint32_t outputs = 0;
    for (OpOperand &returned : schedule::returnedBy(function)) {
      StringAttr state = schedule::stateOf(returned);
      Place place = portFor(returned.get(), state, GpuSpace::Output, outputs);
      places[schedule::aliasRootOf(returned.get())] = place;
      if (Value flag = flagCopiedTo(returned.get());
          flag && !state && places.try_emplace(flag, place).second)
        elidedCopies.insert(returned.get().getDefiningOp());
    }
    return collectSequence(function.front());
  }

private:
  struct Sequence {
    /// The kernels that clear all flags, which run before anything else.
    std::vector<Task> resets;
    std::vector<Task> tasks;
  };

  Buffer &addBuffer(GpuSpace space, RankedTensorType type) {
    return program.buffers.emplace_back(Buffer{space, vt::dtypeOf(type), type.getNumElements()});
  }

  std::vector<Task> collectSequence(Block &block) {
    Sequence sequence;
    addBlock(block, sequence);
    llvm::move(sequence.tasks, std::back_inserter(sequence.resets));
    return std::move(sequence.resets);
  }

  void addBlock(Block &block, Sequence &sequence) {
    for (Operation &op : block) {
      if (auto scan = dyn_cast<vt::ScanOp>(op))
        addScan(scan, sequence);
      else if (isa<vt::GroupOp>(op) && !elidedCopies.contains(&op))
        addGroup(cast<vt::GroupOp>(op), sequence);
    }
  }

  Place placeOf(Value tensor) {
    if (auto known = places.find(tensor); known != places.end())
      return known->second;
    if (Value root = schedule::aliasRootOf(tensor); root != tensor)
      return placeOf(root);
    if (auto constant = tensor.getDefiningOp<vt::ConstantOp>())
      return wholeOf(bufferFor(constant));
    int64_t elements = elementsOf(tensor);
    SmallVector<int64_t, 2> steps(parallelIterations.size());
    for (auto [step, iterations] : llvm::reverse(llvm::zip_equal(steps, parallelIterations)))
      step = std::exchange(elements, elements * iterations);
    Buffer *buffer = program.addTemporary(vt::dtypeOf(tensor), elements, depth);
    return places[tensor] = {wholeOf(*buffer).view, steps};
  }

  Buffer &bufferFor(vt::ConstantOp constant) {
    Buffer *&buffer = constants[constant.getValue()];
    if (buffer)
      return *buffer;
    buffer = &addBuffer(GpuSpace::Constants, vt::typeOf(constant));
    buffer->offset = std::ssize(program.constants);
    llvm::append_range(program.constants, schedule::contentsOf(constant));
    program.constants.resize(llvm::alignTo(program.constants.size(), kLineBytes));
    return *buffer;
  }

  void addScan(vt::ScanOp scan, Sequence &sequence) {
    int64_t together =
        parallelIterationsOf(scan, gpu.maxTemporaryBytes / vt::kAccumulatorBytes /
                                       ShapedType::getNumElements(parallelIterations));
    int64_t iterations = scan.getLengthAttr().getInt() / together;
    auto placeInside = [&](Value inside, Value outside, bool isSequence) {
      Place place = placeOf(outside);
      if (isSequence) {
        int64_t stride = together * elementsOf(inside);
        place.parallelStrides.resize(parallelIterations.size());
        place.parallelStrides.push_back(elementsOf(inside));
        if (iterations > 1) {
          place.view.elements -= (iterations - 1) * stride;
          place.view.start += scan.getReverse() ? (iterations - 1) * stride : 0;
          place.view.iterationStrides.resize(depth);
          place.view.iterationStrides.push_back(scan.getReverse() ? -stride : stride);
        }
      }
      places[inside] = place;
    };
    for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
      placeInside(argument, scan.getOperand(index), scan.isSequence(index));
    for (auto [index, yielded] : llvm::enumerate(scan.getYield()->getOperands()))
      placeInside(yielded, scan.getResult(index), index >= scan.getCarriedCount());

    parallelIterations.push_back(together);
    if (iterations == 1) {
      addBlock(scan.getBody().front(), sequence);
    } else {
      ++depth;
      sequence.tasks.push_back(
          {.nests = {},
           .iterations = iterations,
           .body = collectSequence(scan.getBody().front()),
           .reason = scan.getCarriedCount() > 0
                         ? "each iteration needs the one before"
                         : "all iterations at once would take too much memory"});
      --depth;
    }
    parallelIterations.pop_back();
  }

  Operand describe(const vt::Access &access, ArrayRef<int64_t> sizes) {
    Operand operand(access, sizes);
    operand.view = placeOf(access.tensor).view;
    for (auto [loop, size] : llvm::enumerate(sizes)) {
      if (size == 1)
        operand.strides[loop] = 0;
      for (const ComputedAxis &axis : operand.computed)
        if (axis.index.isFunctionOfDim(loop) || llvm::is_contained(access.lookupLoops, loop))
          operand.computedLoops |= uint64_t{1} << loop;
    }
    return operand;
  }

  void addGroup(vt::GroupOp group, Sequence &sequence) {
    Nest nest{.kind = group.getKind(),
              .location = group.getLoc(),
              .sizes = SmallVector<int64_t, 8>(group.getLoopSizes()),
              .parallelLoops = std::ssize(group.getSizes()),
              .prologue = group.reduces() ? &group.getPrologue() : nullptr,
              .epilogue = &group.getEpilogue(),
              .flops = group.getFlops() * ShapedType::getNumElements(parallelIterations)};
    for (const vt::Access &access : group.getAccesses()) {
      bool isResult = access.role == vt::Access::Role::Result;
      auto &list = isResult                                ? nest.results
                   : access.role == vt::Access::Role::Term ? nest.terms
                                                           : nest.inputs;
      list.push_back(describe(access, nest.sizes));
      list.back().isFlag = isResult && group.isFlag(access.tensor);
    }
    if (group.getLive())
      nest.bounds = {describe({group.getLive(), {}, {}}, nest.sizes)};
    if (nest.kind == GroupKind::Scatter)
      for (int64_t loop : nest.points().loops)
        if (!nest.terms.front().runsAlong(loop))
          nest.entryLoop = loop;

    for (size_t scan : llvm::reverse(llvm::seq(parallelIterations.size())))
      if (parallelIterations[scan] > 1)
        addParallelLoop(nest, group, scan);
    nest.part = vt::Part::of(group);
    if (nest.part) {
      ArrayRef<Operand> operands = ArrayRef(nest.inputs).take_back(nest.part->operandCount());
      nest.bounds = operands.take_front(vt::Part::kStart);
      if (nest.part->hasStart)
        nest.start = operands.back();
    }
    for (const Operand &result : nest.results)
      if (result.isFlag)
        addReset(result.view, nest.location, sequence);
    sequence.tasks.push_back({{std::move(nest)}});
  }

  void addParallelLoop(Nest &nest, vt::GroupOp group, size_t scan) {
    nest.prependLoop(parallelIterations[scan]);
    auto advance = [&](MutableArrayRef<Operand> operands, ValueRange tensors) {
      for (auto [operand, tensor] : llvm::zip_equal(operands, tensors)) {
        Place place = placeOf(tensor);
        operand.strides.front() =
            scan < place.parallelStrides.size() ? place.parallelStrides[scan] : 0;
        for (const ComputedAxis &axis : operand.computed)
          if (auto id = dyn_cast<AffineSymbolExpr>(axis.index))
            operand.computedLoops |= uint64_t{operands[id.getPosition()].runsAlong(0)};
      }
    };
    advance(nest.terms, group.getTerms());
    advance(nest.inputs, group.getInputs());
    advance(nest.results, group.getResults());
    if (group.getLive())
      advance(nest.bounds, group.getLive());
  }

  static void addReset(const View &flag, Location location, Sequence &sequence) {
    if (sequence.resets.empty() || sequence.resets.back().nests.size() == kMaxFlagsInTask)
      sequence.resets.emplace_back();
    Nest reset{GroupKind::Map, location, {flag.elements}, 1};
    reset.results.push_back(denseOperand(flag.buffer, reset.points(), 1));
    sequence.resets.back().nests.push_back(std::move(reset));
  }

  Program &program;
  const GpuTarget &gpu;
  DenseMap<StringAttr, Buffer *> states;
  DenseMap<Attribute, Buffer *> constants;
  DenseMap<Value, Place> places;
  DenseSet<Operation *> elidedCopies;
  /// For each enclosing scan, the iterations that run in parallel.
  SmallVector<int64_t> parallelIterations;
  /// The number of enclosing loops.
  size_t depth = 0;
};

} // namespace

void buildNests(ModuleOp module, Program &program, const GpuTarget &gpu) {
  NestBuilder builder(module, program, gpu);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    program.entries.push_back(builder.collect(function));
}

} // namespace voltaic::cuda
