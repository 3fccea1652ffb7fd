#include "compiler/ir/PlanOps.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/DialectImplementation.h>

using namespace mlir;

namespace voltaic::vt {
namespace {

ArrayRef<int64_t> loopsIn(Attribute attribute) {
  return cast<DenseI64ArrayAttr>(attribute).asArrayRef();
}

// `[0, 2] : tensor<...>`
ParseResult parseLoopsAndType(OpAsmParser &parser, SmallVectorImpl<Attribute> &loops,
                              SmallVectorImpl<Type> &types) {
  loops.push_back(DenseI64ArrayAttr::parse(parser, {}));
  return failure(!loops.back() || parser.parseColonType(types.emplace_back()));
}

void printLoopsAndType(OpAsmPrinter &printer, Attribute loops, Type type) {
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
  if (access.loops.size() != shape.size())
    return group.emitOpError("needs one loop for each axis of ") << access.tensor.getType();
  for (auto [loop, size] : llvm::zip(access.loops, shape)) {
    bool fits = size == 1 ? loop == kNoLoop
                          : loop >= 0 && loop < std::ssize(sizes) && sizes[loop] == size &&
                                llvm::count(access.loops, loop) == 1;
    if (!fits)
      return group.emitOpError("cannot run loop ") << loop << " along an axis of size " << size;
  }
  auto loopCount = std::ssize(access.loops) - llvm::count(access.loops, kNoLoop);
  if (access.role == Access::Role::Result && loopCount != std::ssize(sizes) &&
      !group.isFlag(access.tensor))
    return group.emitOpError("has a result that is no flag and misses a parallel loop");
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
#define GET_ATTRDEF_CLASSES
#include "vt/PlanAttrs.cpp.inc"
#define GET_OP_CLASSES
#include "vt/PlanOps.cpp.inc"

namespace voltaic::vt {

void VtDialect::registerPlanOps() {
  addAttributes<PanelsAttr>();
  addOperations<GroupOp, YieldOp, IndexOp>();
}

ArrayAttr getLoopsAttr(Builder &builder, ArrayRef<Loops> loops) {
  return builder.getArrayAttr(llvm::map_to_vector(
      loops, [&](const Loops &one) -> Attribute { return builder.getDenseI64ArrayAttr(one); }));
}

SmallVector<Access> GroupOp::getAccesses() {
  SmallVector<Access> accesses;
  auto append = [&](ValueRange tensors, ArrayAttr loops, Access::Role role) {
    for (auto [tensor, attribute] : llvm::zip(tensors, loops))
      accesses.push_back({tensor, loopsIn(attribute), role});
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

int64_t GroupOp::getFlops() {
  return getKind() == GroupKind::Contract ? 2 * ShapedType::getNumElements(getLoopSizes()) : 0;
}

LogicalResult GroupOp::verifyRegions() {
  bool needsTerm = getKind() != GroupKind::Map && getKind() != GroupKind::Relayout;
  if (reduces() != needsTerm || (!needsTerm && (!getSummed().empty() || getLive())))
    return emitOpError("has a term region and summed loops only if its kind reduces");
  for (const Access &access : getAccesses())
    if (failed(verifyAccess(*this, access)))
      return failure();

  Type f32 = Float32Type::get(getContext());
  SmallVector<Type> bodyArguments = elementsOf(getInputs());
  if (reduces()) {
    SmallVector<Type> factors(getKind() == GroupKind::Contract ? 2 : 1, f32);
    if (!hasSignature(getTerm(), elementsOf(getTerms()), factors))
      return emitOpError("has a term region that does not match its terms");
    bodyArguments.insert(bodyArguments.begin(), f32);
  }
  if (!hasSignature(getBody(), bodyArguments, elementsOf(getResults())))
    return emitOpError("has a body that does not match its inputs and results");
  return success();
}

} // namespace voltaic::vt
