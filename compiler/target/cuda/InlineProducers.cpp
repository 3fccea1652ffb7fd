// An RTX 4060 does a hundred operations in the time in which DRAM delivers one float. So a reader
// had better compute a mask, a centred input or even a GELU again from what it loads anyway. A GPU
// also reads through any index map at little cost, even in a GEMM, so it needs few copies.
#include "compiler/schedule/AccessPattern.h"
#include "compiler/schedule/Storage.h"
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Policy.h"
#include "compiler/target/cuda/Rewrite.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

/// More would not leave a vector of each in registers.
constexpr size_t kMaxInlinedReads = 12;
constexpr int64_t kMaxInlinedOps = 64;
constexpr size_t kMaxPieces = 4;
constexpr int64_t kTypicalTileLines = 64;

/// How to compute one result of a group from tensors that are in memory anyway.
struct Recipe {
  vt::GroupOp producer;
  vt::Access result;
  Value scalar;
  /// The scalar ops in topological order, and the scalars that they load.
  SmallVector<Operation *> ops = {};
  llvm::MapVector<Value, vt::Access> sources = {};

  int64_t work() const {
    return llvm::count_if(ops, [](Operation *op) { return !isa<arith::ConstantOp>(op); });
  }
  bool isCopy() const { return ops.empty(); }
  bool isConcatenation() const;
};

/// Whether it adds sources of which all but one are out of bounds at each point.
bool Recipe::isConcatenation() const {
  if (!llvm::all_of(ops, llvm::IsaPred<arith::AddFOp>) || ops.size() + 1 != sources.size() ||
      sources.size() > kMaxPieces)
    return false;
  ArrayRef<int64_t> sizes = vt::GroupOp(producer).getSizes();
  return llvm::any_of(llvm::seq<unsigned>(sizes.size()), [&](unsigned loop) {
    SmallVector<std::pair<int64_t, int64_t>> ranges;
    for (const vt::Access &source : llvm::make_second_range(sources)) {
      size_t before = ranges.size();
      for (auto [index, size] : llvm::zip_equal(source.indices, vt::shapeOf(source.tensor))) {
        int64_t first = -vt::evaluateIndex(index, SmallVector<int64_t>(sizes.size()));
        if (ranges.size() == before &&
            index == getAffineDimExpr(loop, index.getContext()) - first &&
            !vt::staysInside(index, sizes, size))
          ranges.emplace_back(first, first + size);
      }
    }
    llvm::sort(ranges);
    return ranges.size() == sources.size() &&
           std::ranges::adjacent_find(ranges, [](auto a, auto b) { return a.second > b.first; }) ==
               ranges.end();
  });
}

/// `spare` is a result without a use so far, which the recipe may read all the same.
std::optional<Recipe> findRecipe(OpResult result, Value spare) {
  auto group = cast<vt::GroupOp>(result.getOwner());
  SmallVector<vt::Access> accesses = group.getAccesses();
  ArrayRef<vt::Access> results = ArrayRef(accesses).take_back(group.getNumResults());
  Recipe recipe{group, results[result.getResultNumber()], scalarOf(result)};
  llvm::SetVector<Value> needed;
  needed.insert(recipe.scalar);
  for (size_t next = 0; next < needed.size(); ++next) {
    Value scalar = needed[next];
    const auto *stored = llvm::find_if(results, [&](const vt::Access &other) {
      return other.tensor != result && !group.isFlag(other.tensor) && !vt::blocksOf(other.tensor) &&
             (!other.tensor.use_empty() || other.tensor == spare) &&
             scalarOf(other.tensor) == scalar;
    });
    if (stored != results.end()) {
      recipe.sources.insert({scalar, *stored});
    } else if (Operation *op = scalar.getDefiningOp()) {
      recipe.ops.push_back(op);
      needed.insert_range(op->getOperands());
    } else {
      int64_t input =
          int64_t{cast<BlockArgument>(scalar).getArgNumber()} - (group.reduces() ? 1 : 0);
      if (input < 0 || !canChangeReads(group, /*isTerm=*/false))
        return std::nullopt;
      recipe.sources.insert({scalar, accesses[group.getTerms().size() + input]});
    }
  }
  llvm::sort(recipe.ops, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  return recipe.work() <= kMaxInlinedOps ? std::optional(recipe) : std::nullopt;
}

/// Whether neighbours in the result are neighbours in each large source too. Otherwise the producer
/// transposes, and its readers would lose their coalesced loads.
bool keepsNeighbours(const Recipe &recipe) {
  int64_t innermost = schedule::lastNonUnitAxis(vt::shapeOf(recipe.result.tensor));
  return innermost < 0 ||
         llvm::all_of(
             llvm::make_second_range(recipe.sources),
             [&](const vt::Access &source) {
               auto [pattern, axis] =
                   schedule::vectorAccessOf(source, recipe.result.loops[innermost], 1);
               return pattern == AccessPattern::Broadcast ||
                      (pattern != AccessPattern::Gather &&
                       axis == schedule::lastNonUnitAxis(vt::shapeOf(source.tensor)));
             });
}

/// Whether `source` is visible to `reader`, and still holds its value when that runs.
bool isIntactAt(Value source, Operation *reader) {
  Operation *place = source.getParentBlock()->findAncestorOpInBlock(*reader);
  Value root = schedule::aliasRootOf(source);
  auto takesOver = [&](Value result) { return schedule::aliasRootOf(result) == root; };
  if (!place || llvm::any_of(source.getUsers(), [&](Operation *user) {
        return !isa<vt::ReshapeOp>(user) && llvm::any_of(user->getResults(), takesOver);
      }))
    return false;
  auto argument = dyn_cast<BlockArgument>(root);
  schedule::Slot slot = argument ? schedule::slotOf(argument) : nullptr;
  if (!slot || isa<vt::ScanOp>(argument.getOwner()->getParentOp()))
    return true;
  place = argument.getOwner()->findAncestorOpInBlock(*reader);
  return llvm::all_of(schedule::returnedBy(*argument.getOwner()), [&](OpOperand &returned) {
    return schedule::slotOf(returned) != slot ||
           place->isBeforeInBlock(schedule::aliasRootOf(returned.get()).getDefiningOp());
  });
}

/// One read of the result, and what would take its place.
struct Substitution {
  vt::GroupOp reader;
  bool isTerm;
  Value argument;
  /// The producer's loops, and the indices of each source, in terms of the reader's loops.
  vt::Indices loops = {};
  SmallVector<vt::Indices> sources = {};
  int64_t points = 0;
};

/// A contraction has no registers for arithmetic on its factors, nor for much checking of bounds.
bool suitsFactor(const Recipe &recipe, const vt::Access &read, const Substitution &substitution,
                 ArrayRef<int64_t> sizes) {
  if (!recipe.isCopy())
    return read.isPlain() && recipe.isConcatenation() &&
           llvm::hasSingleElement(Value(substitution.argument).getParentBlock()->getOperations());
  const vt::Access &source = recipe.sources.front().second;
  bool isPiece = !vt::staysInside(read.indices, sizes, vt::shapeOf(read.tensor));
  const vt::Indices &indices = substitution.sources.front();
  auto isLost = [&](int64_t loop) { return loop != vt::kNoLoop && !source.runsAlong(loop); };
  return llvm::none_of(recipe.result.loops, isLost) &&
         (isPiece || (vt::staysInside(indices, sizes, vt::shapeOf(source.tensor)) &&
                      (read.isPlain() || llvm::all_of(indices, vt::isLinear))));
}

std::optional<Substitution> findSubstitution(const Recipe &recipe, OpOperand &use) {
  auto reader = dyn_cast<vt::GroupOp>(use.getOwner());
  if (!reader || use.getOperandNumber() >= reader.getTerms().size() + reader.getInputs().size())
    return std::nullopt;
  const vt::Access read = reader.getAccesses()[use.getOperandNumber()];
  const bool isTerm = read.role == vt::Access::Role::Term;
  Region &region = isTerm ? reader.getPrologue() : reader.getEpilogue();
  size_t reads = isTerm ? reader.getTerms().size() : reader.getInputs().size();
  if (!canChangeReads(reader, isTerm) ||
      (!recipe.isCopy() && (reads + recipe.sources.size() > kMaxInlinedReads ||
                            countOps(&region) + std::ssize(recipe.ops) > kMaxOpsInVectorEpilogue)))
    return std::nullopt;
  Substitution substitution{
      reader, isTerm,
      region.getArguments().take_back(
          reads)[use.getOperandNumber() - (isTerm ? 0 : reader.getTerms().size())]};
  SmallVector<int64_t> sizes = isTerm ? reader.getLoopSizes() : llvm::to_vector(reader.getSizes());
  // A GEMM loads each element of a factor once for a whole tile of results.
  const bool isFactor = isTerm && reader.getKind() == GroupKind::Contract;
  substitution.points = ShapedType::getNumElements(sizes) / (isFactor ? kTypicalTileLines : 1);
  // A quantizer computes its map once for each result in blocks.
  substitution.points *= std::max<int64_t>(llvm::count_if(reader.getResults(), vt::blocksOf), 1);

  vt::GroupOp producer = recipe.producer;
  substitution.loops.assign(producer.getSizes().size(),
                            getAffineConstantExpr(0, reader.getContext()));
  // A read beyond the result gives zero. It becomes one beyond the source, by a multiple of its
  // size.
  SmallVector<AffineExpr> excess;
  for (auto [index, size, loop] :
       llvm::zip_equal(read.indices, vt::shapeOf(read.tensor), recipe.result.loops)) {
    bool isInside = vt::staysInside(index, sizes, size);
    if (!isInside)
      excess.push_back(index.floorDiv(size));
    if (loop != vt::kNoLoop)
      substitution.loops[loop] = isInside ? index : index % size;
  }
  for (const vt::Access &source : llvm::make_second_range(recipe.sources)) {
    if (!isIntactAt(source.tensor, reader))
      return std::nullopt;
    substitution.sources.push_back(vt::compose(source.indices, substitution.loops, sizes));
  }
  if (!excess.empty()) {
    const vt::Access *source = recipe.isCopy() ? &recipe.sources.front().second : nullptr;
    if (!source || excess.size() > 1 || source->indices.empty() ||
        !vt::staysInside(source->indices, producer.getSizes(), vt::shapeOf(source->tensor)))
      return std::nullopt;
    AffineExpr &last = substitution.sources.front().back();
    last = last + excess.front() * vt::shapeOf(source->tensor).back();
  }
  for (Operation *op : recipe.ops)
    if (auto index = dyn_cast<vt::IndexOp>(op);
        index && !isa<AffineDimExpr, AffineConstantExpr>(substitution.loops[index.getLoop()]))
      return std::nullopt;
  if (isFactor && !suitsFactor(recipe, read, substitution, sizes))
    return std::nullopt;
  return substitution;
}

bool gainsFromInlining(const Recipe &recipe, ArrayRef<Substitution> substitutions,
                       const GpuTarget &gpu) {
  vt::GroupOp producer = recipe.producer;
  const int64_t size = vt::denseBytesOf(recipe.result.tensor.getType());
  auto bytesOf = [&](Value tensor) { return std::min(size, vt::denseBytesOf(tensor.getType())); };
  int64_t saved = size;
  int64_t points = 0;
  DenseSet<std::pair<Operation *, Value>> counted;
  for (const Substitution &substitution : substitutions) {
    Operation *reader = substitution.reader;
    points += substitution.points;
    saved += counted.insert({reader, recipe.result.tensor}).second ? size : 0;
    for (const vt::Access &source : llvm::make_second_range(recipe.sources))
      if (!llvm::is_contained(reader->getOperands(), source.tensor) &&
          counted.insert({reader, source.tensor}).second)
        saved -= bytesOf(source.tensor);
  }
  auto isOther = [&](Value other) { return other != recipe.result.tensor && !other.use_empty(); };
  if (!producer.reduces() && llvm::none_of(producer.getResults(), isOther))
    for (Value input : producer.getInputs())
      saved += bytesOf(input);
  const double lanes = kLanesInCycle * double(gpu.multiprocessors);
  // The temporaries of an iteration are likely to end up in shared memory.
  double gain = vt::regionOf(producer)
                    ? double(saved) / lanes
                    : std::max(cacheCycles(double(saved), gpu),
                               dramCycles(double(saved) * missRate(2 * size, gpu), gpu));
  int64_t repeats = points - vt::typeOf(recipe.result.tensor).getNumElements();
  return saved > 0 && gain > double(recipe.work() * repeats) / lanes;
}

void substitute(const Recipe &recipe, Substitution &substitution) {
  IRMapping scalars;
  for (auto [source, indices] : llvm::zip_equal(recipe.sources, substitution.sources))
    scalars.map(source.first,
                addRead(substitution.reader, substitution.isTerm, source.second.tensor, indices));
  auto builder = OpBuilder::atBlockBegin(substitution.argument.getParentBlock());
  for (Operation *op : recipe.ops) {
    auto index = dyn_cast<vt::IndexOp>(op);
    AffineExpr position = index ? substitution.loops[index.getLoop()] : nullptr;
    if (auto fixed = dyn_cast_if_present<AffineConstantExpr>(position))
      scalars.map(op->getResult(0),
                  arith::ConstantOp::create(
                      builder, op->getLoc(),
                      builder.getI32IntegerAttr(static_cast<int32_t>(fixed.getValue()))));
    else if (Operation *copy = builder.clone(*op, scalars); index)
      cast<vt::IndexOp>(copy).setLoop(cast<AffineDimExpr>(position).getPosition());
  }
  substitution.argument.replaceAllUsesWith(scalars.lookup(recipe.scalar));
}

bool tryToInline(OpResult result, Value spare, const GpuTarget &gpu) {
  std::optional<Recipe> recipe = findRecipe(result, spare);
  if (!recipe)
    return false;
  // In a recurrent step, a launch costs more than any way of reading.
  bool isInStep = recipe->isCopy() && result.getOwner()->getParentOfType<vt::ScanOp>();
  if (!isInStep && !keepsNeighbours(*recipe))
    return false;
  SmallVector<Substitution> substitutions;
  for (OpOperand &use : result.getUses()) {
    std::optional<Substitution> substitution = findSubstitution(*recipe, use);
    if (!substitution)
      return false;
    substitutions.push_back(std::move(*substitution));
  }
  if (!recipe->isCopy() && !gainsFromInlining(*recipe, substitutions, gpu))
    return false;
  for (Substitution &substitution : substitutions)
    substitute(*recipe, substitution);
  for (Substitution &substitution : substitutions)
    pruneReads(substitution.reader);
  return true;
}

/// Several results that follow from one sum might all give way to the sum itself. Returns that as a
/// new result, or null if it cannot gain.
Value offerSum(vt::GroupOp group) {
  if (!group.reduces())
    return {};
  Value sum = group.getEpilogue().getArgument(0);
  auto isFactor = [](OpOperand &use) {
    auto reader = dyn_cast<vt::GroupOp>(use.getOwner());
    return !reader || (reader.getKind() == GroupKind::Contract &&
                       use.getOperandNumber() < reader.getTerms().size());
  };
  SmallVector<vt::Access> candidates;
  const SmallVector<vt::Access> accesses = group.getAccesses();
  for (const vt::Access &access : ArrayRef(accesses).take_back(group.getNumResults())) {
    if (scalarOf(access.tensor) == sum)
      return {};
    if (!group.isFlag(access.tensor) && llvm::none_of(access.tensor.getUses(), isFactor))
      candidates.push_back(access);
  }
  if (candidates.size() < 2)
    return {};
  const vt::Access &like = candidates.front();
  return addResult(group, sum, vt::typeOf(like.tensor).clone(sum.getType()), like.loops);
}

void inlineResultsOf(vt::GroupOp group, const GpuTarget &gpu) {
  Value spare = offerSum(group);
  group = spare ? spare.getDefiningOp<vt::GroupOp>() : group;
  SmallVector<OpResult> results(group->getResults());
  llvm::stable_sort(results, [](Value a, Value b) {
    Operation *first = scalarOf(a).getDefiningOp();
    Operation *second = scalarOf(b).getDefiningOp();
    return first && (!second || second->isBeforeInBlock(first));
  });
  // A result that goes leaves one source fewer in the recipes of the others.
  for (bool changed = true; std::exchange(changed, false);)
    for (OpResult result : results)
      if (!group.isFlag(result) && !vt::blocksOf(result) && !result.use_empty() && result != spare)
        changed |= tryToInline(result, spare, gpu);
  prune(group);
}

} // namespace

void inlineProducers(func::FuncOp function, const GpuTarget &gpu) {
  SmallVector<vt::GroupOp> groups;
  function.walk([&](vt::GroupOp group) { groups.push_back(group); });
  // Later values come first, so that a whole chain of them can go.
  for (vt::GroupOp group : llvm::reverse(groups))
    if (schedule::canJoinRegion(group))
      inlineResultsOf(group, gpu);
  // A quantizer's other results gain only once it has taken in its own producers.
  groups.clear();
  function.walk([&](vt::GroupOp group) {
    if (group.getKind() == GroupKind::Quantize)
      groups.push_back(group);
  });
  for (vt::GroupOp group : llvm::reverse(groups))
    inlineResultsOf(group, gpu);
}

} // namespace voltaic::cuda
