#include "compiler/target/cpu/Symbols.h"

#include "compiler/target/cpu/Kernel.h"
#include "compiler/target/cpu/Tables.h"
#include "runtime/abi/voltaic_abi.h"

using namespace mlir;

namespace voltaic::cpu {
namespace {

void emitBlock(Kernel &kernel, const BlockBounds &block) {
  vt::GroupKind kind = kernel.group.getKind();
  if (kind == vt::GroupKind::Map)
    emitMap(kernel, block);
  else if (kind == vt::GroupKind::Relayout)
    emitRelayout(kernel, block);
  else if (kind == vt::GroupKind::Quantize)
    emitQuantizer(kernel, block);
  else if (kind == vt::GroupKind::Scatter)
    emitScatter(kernel, block);
  else if (kernel.nest.vectorizesSum())
    emitRowReduction(kernel, block);
  else if (kind == vt::GroupKind::SumLanes)
    emitLaneSums(kernel, block);
  else
    emitTiledReduction(kernel, block);
}

/// Whether the two lists of reads differ at most in where each begins.
bool differByOffsets(ArrayAttr a, ArrayAttr b) {
  return a == b || llvm::all_of_zip(a, b, [](Attribute first, Attribute second) {
           auto one = dyn_cast<AffineMapAttr>(first);
           auto other = dyn_cast<AffineMapAttr>(second);
           if (first == second || !one || !other)
             return first == second;
           return llvm::all_of_zip(
               one.getValue().getResults(), other.getValue().getResults(),
               [loops = one.getValue().getNumDims()](AffineExpr x, AffineExpr y) {
                 return x == y ||
                        (vt::isLinear(x) && vt::isLinear(y) &&
                         vt::LinearIndex(x, loops).steps == vt::LinearIndex(y, loops).steps);
               });
         });
}

/// Whether a kernel addresses the two alike, once it has a pointer to the start of each.
bool isAddressedAlike(const Operand &a, const Operand &b) {
  auto fieldsOf = [](const Operand &operand) {
    return std::tie(operand.strides, operand.innermostLoop, operand.isPadded, operand.panelStride,
                    operand.pattern, operand.bytes, operand.isOverwritten, operand.format,
                    operand.termStrides);
  };
  auto fieldsOfAxis = [](const schedule::ComputedAxis &axis) {
    return std::tie(axis.index, axis.size, axis.stride, axis.isInnermost);
  };
  return fieldsOf(a) == fieldsOf(b) &&
         std::ranges::equal(a.computed, b.computed, {}, fieldsOfAxis, fieldsOfAxis);
}

/// Whether the two would get the same kernel, which is quicker to see than to emit it.
bool haveSameKernel(vt::GroupOp a, vt::GroupOp b) {
  auto areEqual = [](Region &first, Region &second) {
    return OperationEquivalence::isRegionEquivalentTo(&first, &second,
                                                      OperationEquivalence::IgnoreLocations);
  };
  vt::GroupOp::Properties others = b.getProperties();
  others.setTermLoops(a.getTermLoops());
  others.setInputLoops(a.getInputLoops());
  return a.getProperties() == others && differByOffsets(a.getTermLoops(), b.getTermLoops()) &&
         differByOffsets(a.getInputLoops(), b.getInputLoops()) &&
         a->getDiscardableAttr(vt::kPartAttr) == b->getDiscardableAttr(vt::kPartAttr) &&
         llvm::equal(a.getOperandTypes(), b.getOperandTypes()) &&
         llvm::equal(a.getResultTypes(), b.getResultTypes()) &&
         areEqual(a.getPrologue(), b.getPrologue()) && areEqual(a.getEpilogue(), b.getEpilogue());
}

/// Whether equal groups also have equal surroundings, which their regions and ports decide.
bool haveSameNest(const Nest &a, const Nest &b) {
  auto loopsOf = [](const Nest &nest) {
    return std::tie(nest.sizes, nest.cutLoops, nest.isInRegion, nest.bandedLoop,
                    nest.leavesChainsOpen, nest.isInKernel);
  };
  return loopsOf(a) == loopsOf(b) && std::ranges::equal(a.operands, b.operands, isAddressedAlike);
}

} // namespace

LLVM::LLVMFuncOp Symbols::addFunction(StringRef name, ArrayRef<Type> arguments, Location location,
                                      LLVM::Linkage linkage) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto type = LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(module.getContext()), arguments);
  auto function = LLVM::LLVMFuncOp::create(builder, location, name, type, linkage);
  function.addEntryBlock(builder);
  return function;
}

LLVM::LLVMFuncOp Symbols::addKernel(const std::string &stem, Location location,
                                    function_ref<void(Block &)> fill) {
  CodeBuilder types(location, location.getContext());
  LLVM::LLVMFuncOp function =
      addFunction(stem, {types.pointerType(), types.getI64Type(), types.pointerType()}, location,
                  LLVM::Linkage::Internal);
  fill(function.front());
  SmallVector<LLVM::LLVMFuncOp> &alike = kernels[stem];
  for (LLVM::LLVMFuncOp known : alike)
    if (OperationEquivalence::isRegionEquivalentTo(&known.getBody(), &function.getBody(),
                                                   OperationEquivalence::IgnoreLocations)) {
      function.erase();
      return known;
    }
  function.setSymName(fmt::format("{}.{}", stem, alike.size()));
  return alike.emplace_back(function);
}

Symbols::SharedKernel Symbols::kernelFor(vt::GroupOp group, ArrayRef<int64_t> tileSizes) {
  Nest nest(group, target.lanes, tileSizes);
  SmallVector<int64_t> starts;
  for (Operand &operand : nest.operands)
    starts.push_back(std::exchange(operand.start, 0));
  std::string stem = kernelStem(group);
  const Tactic &tactic = tacticAt(sites.at(group), target);
  for (const Emitted &known : groups[stem])
    if (known.tactic == &tactic && haveSameNest(known.nest, nest) &&
        haveSameKernel(known.group, group))
      return {known.kernel, known.tiling, starts};
  std::optional<Tiling> tiling;
  LLVM::LLVMFuncOp function = addKernel(stem, group.getLoc(), [&](Block &entry) {
    Kernel kernel(group, nest, target, tactic, entry);
    if (group.getSparse())
      emitSparseProduct(kernel, *this);
    else if (group.getKind() == vt::GroupKind::Put)
      emitPut(kernel);
    else if (vt::addressesLists(group.getKind()))
      emitSortPass(kernel);
    else if (vt::isSweep(group))
      emitSweep(kernel);
    else if (kernel.tiling.isSplitK)
      emitSplitK(kernel);
    else
      kernel.forEachBlock([&](const BlockBounds &block) { emitBlock(kernel, block); });
    kernel.publishFlags();
    LLVM::ReturnOp::create(kernel.b, ValueRange());
    tiling = kernel.tiling;
  });
  groups[stem].push_back({group, std::move(nest), function, *tiling, &tactic});
  return {function, *tiling, starts};
}

Pointer Symbols::addressOf(CodeBuilder &b, ArrayRef<char> contents, vt::DType type) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  Type bits = builder.getIntegerType(8 * schema::sizeOf(type));
  int64_t count = std::ssize(contents) / schema::sizeOf(type);
  Attribute value =
      DenseElementsAttr::getFromRawBuffer(RankedTensorType::get({count}, bits), contents);
  LLVM::GlobalOp &global = globals[value];
  if (!global)
    global = LLVM::GlobalOp::create(builder, b.getLoc(), LLVM::LLVMArrayType::get(bits, count),
                                    /*isConstant=*/true, LLVM::Linkage::Internal,
                                    fmt::format("constant.{}", globals.size()), value,
                                    VOLTAIC_ALIGNMENT);
  return Pointer{LLVM::AddressOfOp::create(b, global)}.as(type);
}

} // namespace voltaic::cpu
