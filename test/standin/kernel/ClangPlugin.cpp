// Passes that the host's compiler runs on a module just before AddressSanitizer's.
#include <llvm/Analysis/ValueTracking.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/IntrinsicInst.h>
#include <llvm/IR/Module.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Plugins/PassPlugin.h>
#include <llvm/Transforms/Scalar/EarlyCSE.h>
#include <llvm/Transforms/Scalar/SROA.h>
#include <llvm/Transforms/Scalar/SimplifyCFG.h>
#include <llvm/Transforms/Utils/BasicBlockUtils.h>

namespace voltaic::standin {
namespace {

using namespace llvm;

struct Access {
  Instruction *instruction;
  Value *address;
  MaybeAlign alignment;
};

SmallVector<Access> accessesOf(Function &function) {
  SmallVector<Access> accesses;
  for (Instruction &instruction : instructions(function)) {
    if (Value *address = getLoadStorePointerOperand(&instruction))
      accesses.push_back({&instruction, address, getLoadStoreAlignment(&instruction)});
    if (auto *write = dyn_cast<MemIntrinsic>(&instruction))
      accesses.push_back({write, write->getRawDest(), write->getDestAlign()});
    if (auto *copy = dyn_cast<MemTransferInst>(&instruction))
      accesses.push_back({copy, copy->getRawSource(), copy->getSourceAlign()});
  }
  return accesses;
}

/// Holds each access to the alignment of its type, as a GPU does. UndefinedBehaviorSanitizer
/// overlooks the copy of a struct, which is just how a kernel loads a vector.
struct CheckAlignment : PassInfoMixin<CheckAlignment> {
  static bool isRequired() { return true; }

  static PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    IRBuilder<> builder(function.getContext());
    const FunctionCallee fail = function.getParent()->getOrInsertFunction(
        "standinFailAlignment", builder.getVoidTy(), builder.getPtrTy(), builder.getInt32Ty());

    for (const auto &[instruction, address, alignment] : accessesOf(function)) {
      const uint64_t bytes = alignment.valueOrOne().value();
      if (bytes == 1 || isa<AllocaInst, GlobalValue>(getUnderlyingObject(address)))
        continue;
      builder.SetInsertPoint(instruction);
      Value *misaligned = builder.CreateIsNotNull(
          builder.CreateAnd(builder.CreatePtrToInt(address, builder.getInt64Ty()), bytes - 1));
      builder.SetInsertPoint(
          SplitBlockAndInsertIfThen(misaligned, instruction->getIterator(), /*Unreachable=*/true));
      builder.CreateCall(fail, {address, builder.getInt32(bytes)});
    }
    return PreservedAnalyses::none();
  }
};

/// AddressSanitizer checks a load or a store inline, but turns a copy of any size into a slow call.
struct ExpandSmallCopies : PassInfoMixin<ExpandSmallCopies> {
  static constexpr uint64_t kVectorBytes = 16;

  static PreservedAnalyses run(Function &function, FunctionAnalysisManager &) {
    for (Instruction &instruction : make_early_inc_range(instructions(function))) {
      auto *write = dyn_cast<MemIntrinsic>(&instruction);
      auto *length = write ? dyn_cast<ConstantInt>(write->getLength()) : nullptr;
      if (!length || !isPowerOf2_64(length->getZExtValue()) ||
          length->getZExtValue() > kVectorBytes)
        continue;
      const unsigned bytes = length->getZExtValue();
      IRBuilder<> builder(write);
      Value *value = nullptr;
      if (auto *copy = dyn_cast<MemTransferInst>(write))
        value =
            builder.CreateAlignedLoad(FixedVectorType::get(builder.getInt8Ty(), bytes),
                                      copy->getRawSource(), copy->getSourceAlign().valueOrOne());
      else
        value = builder.CreateVectorSplat(bytes, cast<MemSetInst>(write)->getValue());
      builder.CreateAlignedStore(value, write->getRawDest(), write->getDestAlign().valueOrOne());
      write->eraseFromParent();
    }
    return PreservedAnalyses::none();
  }
};

void addPasses(ModulePassManager &module, OptimizationLevel level, ThinOrFullLTOPhase) {
  FunctionPassManager passes;
  // Kernels are made of tiny inlined helpers. With their variables in registers there is less to
  // check, so the rest of the compilation is shorter and the kernel is faster.
  if (level == OptimizationLevel::O0) {
    passes.addPass(SROAPass(SROAOptions::PreserveCFG));
    passes.addPass(EarlyCSEPass());
    passes.addPass(SimplifyCFGPass());
  }
  passes.addPass(ExpandSmallCopies());
  passes.addPass(CheckAlignment());
  module.addPass(createModuleToFunctionPassAdaptor(std::move(passes)));
}

} // namespace
} // namespace voltaic::standin

llvm::PassPluginLibraryInfo llvmGetPassPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "stand-in", "1", [](llvm::PassBuilder &builder) {
            builder.registerOptimizerEarlyEPCallback(voltaic::standin::addPasses);
          }};
}
