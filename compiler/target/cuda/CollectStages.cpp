#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"
#include "compiler/target/cuda/Passes.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

using schema::GpuSpace;

/// Each may be a port, with a parameter of its own.
constexpr size_t kMostFlagsInTask = 256;

int64_t elementsOf(Value tensor) { return vt::typeOf(tensor).getNumElements(); }

/// Where a tensor lies, in the first of the turns that run side by side.
struct Place {
  View view;
  /// For each enclosing scan, outermost first: how far apart those turns' tensors lie. Missing
  /// ones are 0.
  SmallVector<int64_t, 2> sideSteps;
};

Place wholeOf(Buffer &buffer) { return {{&buffer, 0, buffer.elements, {}}, {}}; }

Stage::Kind kindOf(vt::GroupOp group) {
  switch (group.getKind()) {
  case vt::GroupKind::Map:
  case vt::GroupKind::Relayout:
    return Stage::Kind::Map;
  case vt::GroupKind::Contract:
  case vt::GroupKind::SumChains:
    return Stage::Kind::Chains;
  case vt::GroupKind::SumLanes:
    return Stage::Kind::Lanes;
  case vt::GroupKind::Max:
    return Stage::Kind::Max;
  case vt::GroupKind::Scatter:
    return Stage::Kind::Scatter;
  }
  llvm_unreachable("every kind is listed");
}

/// The flag that `tensor` is a mere copy of, or null.
Value flagCopiedTo(Value tensor) {
  auto copy = tensor.getDefiningOp<vt::GroupOp>();
  if (!copy || !copy.getLoopSizes().empty() || copy->getNumOperands() != 1 ||
      copy.getNumResults() != 1 || !llvm::hasSingleElement(copy.getBody().front()))
    return {};
  auto raiser = copy.getOperand(0).getDefiningOp<vt::GroupOp>();
  return raiser && raiser.isFlag(copy.getOperand(0)) ? copy.getOperand(0) : Value();
}

/// How many turns of `scan` run side by side, if a temporary may have `mostElements` for all.
int64_t turnsSideBySide(vt::ScanOp scan, int64_t mostElements) {
  if (scan.getCarriedCount() > 0)
    return 1;
  int64_t largest = 1;
  scan.walk([&](vt::GroupOp group) {
    largest = std::max(largest, ShapedType::getNumElements(group.getSizes()));
  });
  int64_t length = scan.getLengthAttr().getInt();
  int64_t turns = std::clamp<int64_t>(mostElements / largest, 1, length);
  while (length % turns != 0)
    --turns;
  return turns;
}

class Collector {
public:
  Collector(ModuleOp module, Program &program, const Card &card) : program(program), card(card) {
    for (vt::StateOp state : module.getOps<vt::StateOp>()) {
      Buffer &buffer = addBuffer(GpuSpace::State, cast<RankedTensorType>(state.getType()));
      buffer.offset = program.stateElements;
      program.stateElements += llvm::alignTo(buffer.elements, kLineElements);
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
      places[returned.get()] = place;
      if (Value flag = flagCopiedTo(returned.get());
          flag && !state && places.try_emplace(flag, place).second)
        needless.insert(returned.get().getDefiningOp());
    }
    return collectSequence(function.front());
  }

private:
  struct Sequence {
    /// Flags are lowered together, before anything else runs.
    std::vector<Task> resets;
    std::vector<Task> tasks;
  };

  Buffer &addBuffer(GpuSpace space, RankedTensorType type) {
    return program.buffers.emplace_back(
        Buffer{space, type.getNumElements(), type.getElementType().isF32()});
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
      else if (isa<vt::GroupOp>(op) && !needless.contains(&op))
        addGroup(cast<vt::GroupOp>(op), sequence);
    }
  }

  Place placeOf(Value tensor) {
    if (auto known = places.find(tensor); known != places.end())
      return known->second;
    if (Value owner = schedule::ownerOf(tensor); owner != tensor)
      return placeOf(owner);
    if (auto constant = tensor.getDefiningOp<vt::ConstantOp>())
      return wholeOf(bufferFor(constant));
    int64_t elements = elementsOf(tensor);
    SmallVector<int64_t, 2> steps(sideBySide.size());
    for (auto [step, turns] : llvm::reverse(llvm::zip_equal(steps, sideBySide)))
      step = std::exchange(elements, elements * turns);
    Buffer *buffer = program.addTemporary(elements, vt::elementOf(tensor).isF32(), depth);
    return places[tensor] = {wholeOf(*buffer).view, steps};
  }

  Buffer &bufferFor(vt::ConstantOp constant) {
    Buffer *&buffer = constants[constant.getValue()];
    if (buffer)
      return *buffer;
    buffer = &addBuffer(GpuSpace::Constants, vt::typeOf(constant));
    buffer->offset = std::ssize(program.constants);
    llvm::append_range(program.constants, schedule::wordsOf(constant));
    program.constants.resize(llvm::alignTo(program.constants.size(), kLineElements));
    return *buffer;
  }

  void addScan(vt::ScanOp scan, Sequence &sequence) {
    int64_t together =
        turnsSideBySide(scan, card.elementsSideBySide / ShapedType::getNumElements(sideBySide));
    int64_t turns = scan.getLengthAttr().getInt() / together;
    auto placeInside = [&](Value inside, Value outside, bool isSequence) {
      Place place = placeOf(outside);
      if (isSequence) {
        int64_t stride = together * elementsOf(inside);
        place.sideSteps.resize(sideBySide.size());
        place.sideSteps.push_back(elementsOf(inside));
        if (turns > 1) {
          place.view.elements -= (turns - 1) * stride;
          place.view.start += scan.getReverse() ? (turns - 1) * stride : 0;
          place.view.turnStrides.resize(depth);
          place.view.turnStrides.push_back(scan.getReverse() ? -stride : stride);
        }
      }
      places[inside] = place;
    };
    for (auto [index, argument] : llvm::enumerate(scan.getBody().getArguments()))
      placeInside(argument, scan.getOperand(index), scan.isSequence(index));
    for (auto [index, yielded] : llvm::enumerate(scan.getYield()->getOperands()))
      placeInside(yielded, scan.getResult(index), index >= scan.getCarriedCount());

    sideBySide.push_back(together);
    if (turns == 1) {
      addBlock(scan.getBody().front(), sequence);
    } else {
      ++depth;
      sequence.tasks.push_back(
          {.stages = {}, .turns = turns, .body = collectSequence(scan.getBody().front())});
      --depth;
    }
    sideBySide.pop_back();
  }

  Operand describe(const vt::Access &access, ArrayRef<int64_t> sizes) {
    Operand operand;
    operand.view = placeOf(access.tensor).view;
    operand.isBool = vt::elementOf(access.tensor).isInteger(1);
    operand.steps.assign(sizes.size(), 0);
    ArrayRef<int64_t> shape = vt::shapeOf(access.tensor);
    for (auto [index, size, stride] :
         llvm::zip_equal(access.indices, shape, computeSuffixProduct(shape))) {
      bool mayLeave = !vt::staysInside(index, sizes, size);
      if (mayLeave || !vt::isLinear(index)) {
        operand.computed.push_back({index, size, stride, mayLeave});
        for (int64_t loop : llvm::seq(std::ssize(sizes)))
          if (index.isFunctionOfDim(loop) || llvm::is_contained(access.lookupLoops, loop))
            operand.computedLoops |= uint64_t{1} << loop;
        continue;
      }
      vt::LinearIndex linear(index, sizes.size());
      operand.start += linear.start * stride;
      for (auto [step, own, loopSize] : llvm::zip_equal(operand.steps, linear.steps, sizes))
        step += loopSize > 1 ? own * stride : 0;
    }
    return operand;
  }

  void addGroup(vt::GroupOp group, Sequence &sequence) {
    Stage stage{.kind = kindOf(group),
                .location = group.getLoc(),
                .sizes = SmallVector<int64_t, 8>(group.getLoopSizes()),
                .parallelLoops = std::ssize(group.getSizes()),
                .term = group.reduces() ? &group.getTerm() : nullptr,
                .body = &group.getBody(),
                .flops = group.getFlops() * ShapedType::getNumElements(sideBySide)};
    for (const vt::Access &access : group.getAccesses()) {
      bool isResult = access.role == vt::Access::Role::Result;
      auto &list = isResult                                ? stage.results
                   : access.role == vt::Access::Role::Term ? stage.terms
                                                           : stage.inputs;
      list.push_back(describe(access, stage.sizes));
      list.back().isFlag = isResult && group.isFlag(access.tensor);
    }
    if (group.getLive())
      stage.bounds = {describe({group.getLive(), {}, {}}, stage.sizes)};
    if (stage.kind == Stage::Kind::Scatter)
      for (int64_t loop : stage.points().loops)
        if (!stage.terms.front().runsAlong(loop))
          stage.entryLoop = loop;

    for (size_t scan : llvm::reverse(llvm::seq(sideBySide.size())))
      if (sideBySide[scan] > 1)
        addTurnLoop(stage, group, scan);
    stage.part = vt::Part::of(group);
    if (stage.part) {
      ArrayRef<Operand> operands = ArrayRef(stage.inputs).take_back(stage.part->operandCount());
      stage.bounds = operands.take_front(vt::Part::kStart);
      if (stage.part->hasStart)
        stage.start = operands.back();
    }
    for (const Operand &result : stage.results)
      if (result.isFlag)
        addReset(result.view, stage.location, sequence);
    sequence.tasks.push_back({{std::move(stage)}});
  }

  void addTurnLoop(Stage &stage, vt::GroupOp group, size_t scan) {
    stage.prependLoop(sideBySide[scan]);
    auto advance = [&](MutableArrayRef<Operand> operands, ValueRange tensors) {
      for (auto [operand, tensor] : llvm::zip_equal(operands, tensors)) {
        Place place = placeOf(tensor);
        operand.steps.front() = scan < place.sideSteps.size() ? place.sideSteps[scan] : 0;
        for (const ComputedAxis &axis : operand.computed)
          if (auto id = dyn_cast<AffineSymbolExpr>(axis.index))
            operand.computedLoops |= uint64_t{operands[id.getPosition()].runsAlong(0)};
      }
    };
    advance(stage.terms, group.getTerms());
    advance(stage.inputs, group.getInputs());
    advance(stage.results, group.getResults());
    if (group.getLive())
      advance(stage.bounds, group.getLive());
  }

  static void addReset(const View &flag, Location location, Sequence &sequence) {
    if (sequence.resets.empty() || sequence.resets.back().stages.size() == kMostFlagsInTask)
      sequence.resets.emplace_back();
    Stage reset{Stage::Kind::Map, location, {flag.elements}, 1};
    reset.results.push_back(denseOperand(flag.buffer, reset.points(), 1));
    sequence.resets.back().stages.push_back(std::move(reset));
  }

  Program &program;
  const Card &card;
  DenseMap<StringAttr, Buffer *> states;
  DenseMap<Attribute, Buffer *> constants;
  DenseMap<Value, Place> places;
  DenseSet<Operation *> needless;
  /// For each enclosing scan, the turns that run side by side.
  SmallVector<int64_t> sideBySide;
  /// The enclosing loops.
  size_t depth = 0;
};

} // namespace

void collectStages(ModuleOp module, Program &program, const Card &card) {
  Collector collector(module, program, card);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    program.entries.push_back(collector.collect(function));
}

} // namespace voltaic::cuda
