#include "compiler/target/cpu/Symbols.h"

#include "compiler/schedule/Sparse.h"
#include "compiler/schedule/Storage.h"
#include "compiler/target/cpu/Kernel.h"
#include "compiler/target/cpu/SparseProduct.h"
#include "runtime/abi/voltaic_abi.h"

#include <fmt/format.h>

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

/// Whether the two would get the same kernel, which is quicker to see than to emit it.
bool areTwins(vt::GroupOp a, vt::GroupOp b, int64_t lanes) {
  auto areEqual = [](Region &first, Region &second) {
    return OperationEquivalence::isRegionEquivalentTo(&first, &second,
                                                      OperationEquivalence::IgnoreLocations);
  };
  return a.getProperties() == b.getProperties() &&
         a->getDiscardableAttr(vt::kPartAttr) == b->getDiscardableAttr(vt::kPartAttr) &&
         a->getAttr(vt::kSparseAttr) == b->getAttr(vt::kSparseAttr) &&
         llvm::equal(a.getOperandTypes(), b.getOperandTypes()) &&
         llvm::equal(a.getResultTypes(), b.getResultTypes()) &&
         areEqual(a.getTerm(), b.getTerm()) && areEqual(a.getBody(), b.getBody()) &&
         std::ranges::equal(Nest(a, lanes).operands, Nest(b, lanes).operands, {},
                            &Operand::isOverwritten, &Operand::isOverwritten);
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

std::pair<LLVM::LLVMFuncOp, Tiling> Symbols::kernelFor(vt::GroupOp group) {
  std::string stem = kernelStem(group);
  const Tactic &tactic = tacticAt(sites.at(group), target);
  for (const Emitted &known : groups[stem])
    if (known.tactic == &tactic && areTwins(known.group, group, target.lanes))
      return {known.kernel, known.tiling};
  std::optional<Tiling> tiling;
  LLVM::LLVMFuncOp function = addKernel(stem, group.getLoc(), [&](Block &entry) {
    Kernel kernel(group, target, tactic, entry);
    if (schedule::isSparse(group))
      emitSparseProduct(kernel, *this);
    else if (kernel.tiling.sharesChains)
      emitSharedChains(kernel);
    else
      kernel.forEachBlock([&](const BlockBounds &block) { emitBlock(kernel, block); });
    kernel.publishFlags();
    LLVM::ReturnOp::create(kernel.b, ValueRange());
    tiling = kernel.tiling;
  });
  groups[stem].push_back({group, function, *tiling, &tactic});
  return {function, *tiling};
}

LLVM::GlobalOp Symbols::globalFor(vt::ConstantOp constant) {
  return globalFor(schedule::wordsOf(constant), constant.getLoc());
}

LLVM::GlobalOp Symbols::globalFor(ArrayRef<int32_t> words, Location location) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  Attribute value = builder.getI32TensorAttr(words);
  LLVM::GlobalOp &global = globals[value];
  if (!global)
    global = LLVM::GlobalOp::create(
        builder, location, LLVM::LLVMArrayType::get(builder.getI32Type(), words.size()),
        /*isConstant=*/true, LLVM::Linkage::Internal, fmt::format("constant.{}", globals.size()),
        value, VOLTAIC_ALIGNMENT);
  return global;
}

} // namespace voltaic::cpu
