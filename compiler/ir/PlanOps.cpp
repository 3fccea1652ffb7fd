#include "compiler/ir/PlanOps.h"

#include "compiler/ir/Tables.h"

#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

// Parses `[0, 2] : tensor<...>` or `at affine_map<...> : tensor<...>`.
ParseResult parseLoopsAndType(OpAsmParser &parser, SmallVectorImpl<Attribute> &loops,
                              SmallVectorImpl<Type> &types) {
  AffineMapAttr map;
  if (failed(parser.parseOptionalKeyword("at")))
    loops.push_back(DenseI64ArrayAttr::parse(parser, {}));
  else
    loops.push_back(parser.parseAttribute(map) ? Attribute() : map);
  return failure(!loops.back() || parser.parseColonType(types.emplace_back()));
}

void printLoopsAndType(OpAsmPrinter &printer, Attribute loops, Type type) {
  if (auto map = dyn_cast<AffineMapAttr>(loops))
    printer << " at affine_map<" << map.getValue() << ">";
  else
    cast<DenseI64ArrayAttr>(loops).print(printer);
  printer << " : " << type;
}

ParseResult parseReads(OpAsmParser &parser, StringRef keyword,
                       SmallVectorImpl<OpAsmParser::UnresolvedOperand> &tensors,
                       SmallVectorImpl<Type> &types, ArrayAttr &loopsAttr) {
  SmallVector<Attribute> loops;
  auto parseOne = [&] {
    return failure(parser.parseOperand(tensors.emplace_back()) ||
                   parseLoopsAndType(parser, loops, types));
  };
  if (succeeded(parser.parseOptionalKeyword(keyword)) &&
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren, parseOne))
    return failure();
  loopsAttr = parser.getBuilder().getArrayAttr(loops);
  return success();
}

void printReads(OpAsmPrinter &printer, Operation *, StringRef keyword, ValueRange tensors,
                TypeRange types, ArrayAttr loops) {
  if (tensors.empty())
    return;
  printer.printNewline();
  printer << "    " << keyword << "(";
  llvm::interleaveComma(llvm::seq(tensors.size()), printer, [&](size_t i) {
    printer << tensors[i];
    printLoopsAndType(printer, loops[i], types[i]);
  });
  printer << ")";
}

ParseResult parseWrites(OpAsmParser &parser, SmallVectorImpl<Type> &types, ArrayAttr &loopsAttr) {
  SmallVector<Attribute> loops;
  if (parser.parseKeyword("results") ||
      parser.parseCommaSeparatedList(AsmParser::Delimiter::Paren,
                                     [&] { return parseLoopsAndType(parser, loops, types); }))
    return failure();
  loopsAttr = parser.getBuilder().getArrayAttr(loops);
  return success();
}

void printWrites(OpAsmPrinter &printer, Operation *, TypeRange types, ArrayAttr loops) {
  printer.printNewline();
  printer << "    results(";
  llvm::interleaveComma(llvm::seq(types.size()), printer,
                        [&](size_t i) { printLoopsAndType(printer, loops[i], types[i]); });
  printer << ")";
}

LogicalResult verifyAccess(GroupOp group, const Access &access) {
  SmallVector<int64_t> sizes =
      access.role == Access::Role::Term ? group.getLoopSizes() : llvm::to_vector(group.getSizes());
  ArrayRef<int64_t> shape = shapeOf(access.tensor);
  if (access.indices.size() != shape.size())
    return group.emitOpError("needs one loop for each axis of ") << access.tensor.getType();
  for (int64_t loop : llvm::seq<int64_t>(sizes.size(), group.getLoopSizes().size()))
    if (access.runsAlong(loop))
      return group.emitOpError("runs a summed loop over a tensor that is no term");
  if (access.role == Access::Role::Result && !access.isPlain())
    return group.emitOpError("has a result whose axes are not its loops");
  auto loopCount = std::ssize(access.loops) - llvm::count(access.loops, kNoLoop);
  if (access.role == Access::Role::Result && loopCount != std::ssize(sizes) &&
      !group.isFlag(access.tensor))
    return group.emitOpError("has a result that is no flag and misses a parallel loop");
  return success();
}

LogicalResult verifySparse(GroupOp group, SparseAttr weight) {
  if (group.getKind() != GroupKind::Contract || group.getTerms().size() != 1 ||
      weight.getLoop() < 0 || weight.getLoop() >= std::ssize(group.getSizes()))
    return group.emitOpError("can have a sparse weight only as a factor along a parallel loop");
  ArrayRef<int32_t> starts = weight.getStarts(), terms = weight.getTerms();
  int64_t count = ShapedType::getNumElements(group.getSummed());
  int64_t strips = llvm::divideCeilSigned(group.getSizes()[weight.getLoop()], kBlockOutputs);
  if (std::ssize(starts) != strips * llvm::divideCeilSigned(count, kChainLength) + 1 ||
      starts.front() != 0 || !llvm::is_sorted(starts) || starts.back() != std::ssize(terms) ||
      weight.getValues().size() != std::ssize(terms) * kBlockOutputs ||
      llvm::any_of(terms, [&](int32_t term) { return term < 0 || term >= count; }))
    return group.emitOpError("has a sparse weight whose blocks do not match its loops");
  return success();
}

SmallVector<Type> elementsOf(ValueRange tensors) { return llvm::map_to_vector(tensors, elementOf); }

bool hasSignature(Region &region, TypeRange arguments, TypeRange yielded) {
  auto yield = dyn_cast<YieldOp>(region.front().back());
  return yield && llvm::equal(region.getArgumentTypes(), arguments) &&
         llvm::equal(yield.getOperandTypes(), yielded);
}

} // namespace
} // namespace voltaic::vt

#include "vt/PlanEnums.cpp.inc"
#define GET_OP_CLASSES
#include "vt/PlanOps.cpp.inc"

namespace voltaic::vt {

void VtDialect::registerPlanOps() {
  addOperations<GroupOp, YieldOp, IndexOp, RegionOp, RegionYieldOp>();
}

ArrayAttr getLoopsAttr(Builder &builder, ArrayRef<Loops> loops) {
  return builder.getArrayAttr(llvm::map_to_vector(
      loops, [&](const Loops &one) -> Attribute { return builder.getDenseI64ArrayAttr(one); }));
}

Indices indicesOf(ArrayRef<int64_t> loops, MLIRContext *context) {
  return llvm::map_to_vector<4>(loops, [&](int64_t loop) {
    return loop == kNoLoop ? getAffineConstantExpr(0, context) : getAffineDimExpr(loop, context);
  });
}

Loops loopsOf(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> shape, ArrayRef<int64_t> sizes) {
  Loops loops;
  for (auto [index, size] : llvm::zip(indices, shape)) {
    auto loop = dyn_cast<AffineDimExpr>(index);
    bool fits =
        loop && loop.getPosition() < sizes.size() && sizes[loop.getPosition()] == size &&
        llvm::count_if(
            indices, [&](AffineExpr other) { return other.isFunctionOfDim(loop.getPosition()); }) ==
            1;
    loops.push_back(fits ? int64_t{loop.getPosition()} : kNoLoop);
  }
  return loops;
}

SmallVector<Access> GroupOp::getAccesses() {
  SmallVector<Access> accesses;
  SmallVector<int64_t> sizes = getLoopSizes();
  auto append = [&](ValueRange tensors, ArrayAttr loops, Access::Role role) {
    size_t first = accesses.size();
    for (auto [tensor, attribute] : llvm::zip(tensors, loops)) {
      auto map = dyn_cast<AffineMapAttr>(attribute);
      Indices indices = map ? Indices(map.getValue().getResults())
                            : indicesOf(cast<DenseI64ArrayAttr>(attribute), getContext());
      Loops lookupLoops;
      if (size_t symbols = map ? map.getValue().getNumSymbols() : 0; symbols > 0)
        for (int64_t loop : llvm::seq(std::ssize(sizes)))
          if (first + symbols > accesses.size() || accesses[first + symbols - 1].runsAlong(loop))
            lookupLoops.push_back(loop);
      accesses.push_back(
          {tensor, indices, loopsOf(indices, shapeOf(tensor), sizes), role, lookupLoops});
    }
  };
  append(getTerms(), getTermLoops(), Access::Role::Term);
  append(getInputs(), getInputLoops(), Access::Role::Input);
  append(getResults(), getResultLoops(), Access::Role::Result);
  return accesses;
}

SmallVector<int64_t> GroupOp::getLoopSizes() {
  SmallVector<int64_t> sizes(getSizes());
  llvm::append_range(sizes, getSummed());
  return sizes;
}

bool GroupOp::isFlag(Value result) {
  return !getSizes().empty() && rankOf(result) == 0 && elementOf(result).isInteger(1);
}

bool GroupOp::multipliesInt8() {
  return getKind() == GroupKind::Contract &&
         llvm::any_of(getTerms(), [](Value term) { return blocksOf(term); });
}

bool GroupOp::isCopy() {
  return !reduces() && getKind() != GroupKind::Quantize && getInputs().size() == 1 &&
         getNumResults() == 1 && llvm::hasSingleElement(getEpilogue().front());
}

double GroupOp::getDensity(int64_t loop, int64_t blocks) {
  return static_cast<double>(blocks) / (llvm::divideCeilSigned(getSizes()[loop], kBlockOutputs) *
                                        ShapedType::getNumElements(getSummed()));
}

int64_t GroupOp::getTermCount() {
  std::optional<Part> part = Part::of(*this);
  return part ? part->terms : ShapedType::getNumElements(getSummed());
}

int64_t GroupOp::getFlops() {
  return getKind() == GroupKind::Contract
             ? 2 * ShapedType::getNumElements(getSizes()) * getTermCount()
             : 0;
}

LogicalResult GroupOp::verifyRegions() {
  if (addressesLists(getKind())) {
    Type key = IntegerType::get(getContext(), 32);
    return !reduces() && hasSignature(getEpilogue(), key, key)
               ? success()
               : emitOpError("needs no prologue, and an epilogue from an i32 to an i32");
  }
  bool needsPrologue =
      !llvm::is_contained({GroupKind::Map, GroupKind::Relayout, GroupKind::Quantize}, getKind());
  if (reduces() != needsPrologue || (!needsPrologue && !getSummed().empty()))
    return emitOpError("has a prologue and summed loops only if its kind reduces");
  for (const Access &access : getAccesses())
    if (failed(verifyAccess(*this, access)))
      return failure();

  if (getVectorLoop() < kNoLoop || getVectorLoop() >= std::ssize(getLoopSizes()))
    return emitOpError("has a vector loop that is none of its loops");
  if (getSplitKBytes() != 0 && !sumsInChains())
    return emitOpError("can use split-K only if it sums in chains");
  if (getSparseAttr() && failed(verifySparse(*this, getSparseAttr())))
    return failure();

  Type f32 = elementTypeOf(kAccumulatorType, getContext());
  SmallVector<Type> arguments = elementsOf(getInputs());
  if (reduces()) {
    SmallVector<Type> factors(getKind() == GroupKind::Contract ? 2 : 1, f32);
    if (getKind() == GroupKind::Scatter)
      factors.resize(sumsSegments(*this) ? SegmentSumOp::kTermOperands : 2,
                     IntegerType::get(getContext(), 32));
    // Segments may also be marked by bools.
    if (sumsSegments(*this) && getPrologue().front().back().getOperand(1).getType().isInteger(1))
      factors[1] = IntegerType::get(getContext(), 1);
    if (!hasSignature(getPrologue(), elementsOf(getTerms()), factors))
      return emitOpError("has a prologue that does not match its terms");
    arguments.insert(arguments.begin(), f32);
  }
  if (!hasSignature(getEpilogue(), arguments, elementsOf(getResults())))
    return emitOpError("has an epilogue that does not match its inputs and results");
  return success();
}

} // namespace voltaic::vt
