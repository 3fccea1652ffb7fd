#include "compiler/target/cpu/Machine.h"

#include "compiler/ir/Ops.h"
#include "runtime/abi/DType.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/Instructions.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Passes/StandardInstrumentations.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>

#include <map>
#include <mutex>

namespace voltaic::cpu {
namespace {

void initializeBackEnds() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
}

std::unique_ptr<llvm::TargetMachine> createMachine(const schedule::Target &target, bool optimizes) {
  static std::once_flag initialized;
  std::call_once(initialized, initializeBackEnds);

  llvm::Triple triple(target.triple);
  std::string error;
  const llvm::Target *backEnd = llvm::TargetRegistry::lookupTarget(triple, error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  std::string features = target.features.empty() ? "" : "+" + llvm::join(target.features, ",+");
  // Every processor with AVX2 accepts PREFETCHW, though Haswell does not say so and ignores it.
  if (triple.isX86())
    features += ",+prfchw";
  std::unique_ptr<llvm::TargetMachine> machine(backEnd->createTargetMachine(
      triple, triple.isX86() ? "x86-64" : "generic", features, options, llvm::Reloc::PIC_,
      std::nullopt, optimizes ? llvm::CodeGenOptLevel::Default : llvm::CodeGenOptLevel::None));
  // ARM64 would take this selector for unoptimised code, and it is slower than the usual one.
  machine->setGlobalISel(false);
  return machine;
}

/// Setting up a machine takes as long as compiling a small kernel, and one serves only one thread.
llvm::TargetMachine &machineFor(const schedule::Target &target, bool optimizes) {
  thread_local std::map<std::tuple<std::string, std::vector<std::string>, bool>,
                        std::unique_ptr<llvm::TargetMachine>>
      machines;
  std::unique_ptr<llvm::TargetMachine> &machine =
      machines[{target.triple, target.features, optimizes}];
  if (!machine)
    machine = createMachine(target, optimizes);
  return *machine;
}

// The kernels arrive tiled, vectorised and unrolled, so they only need tidying. No pass here can
// introduce a call, which matters as an artifact links without libc.
void tidy(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager components;
  llvm::ModuleAnalysisManager modules;
  llvm::PassInstrumentationCallbacks callbacks;
  llvm::OptNoneInstrumentation honourOptNone(/*DebugLogging=*/false);
  honourOptNone.registerCallbacks(callbacks);
  llvm::PassBuilder builder(&machine, {}, std::nullopt, &callbacks);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(components);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, components, modules);

  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes, "function(sroa,early-cse,loop-mssa(loop-rotate,licm),simplifycfg,"
              "instcombine<no-verify-fixpoint>,early-cse)"));
  passes.run(module, modules);
}

// For ARM64, LLVM 22 turns `a < 0 ? a : 0` into FMINNM, which gives -0 for -0. It does not look for
// that pattern through a `freeze`, which costs no instruction.
void keepFloatSelects(llvm::Function &function) {
  for (llvm::Instruction &instruction : llvm::instructions(function))
    if (auto *select = llvm::dyn_cast<llvm::SelectInst>(&instruction);
        select && llvm::isa<llvm::FCmpInst>(select->getCondition()))
      select->setCondition(new llvm::FreezeInst(select->getCondition(), "", select->getIterator()));
}

bool hasInt8Product(mlir::ModuleOp graph) {
  auto stopAtInt8 = [](vt::ContractOp product) {
    return product.getInt8() ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return graph.walk(stopAtInt8).wasInterrupted();
}

bool runsHere(const schedule::Target &target) {
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  return llvm::Triple(target.triple).getArch() ==
             llvm::Triple(llvm::sys::getProcessTriple()).getArch() &&
         llvm::all_of(target.features, [&](const std::string &one) { return host.lookup(one); });
}

} // namespace

std::string generateCode(llvm::Module &module, const schedule::Target &target, Output output) {
  // `optnone` alone leaves a function to the optimising register coalescer and allocator, whose
  // time grows with the square of a host function's launches.
  const bool optimizes = llvm::any_of(module, [](const llvm::Function &function) {
    return !function.isDeclaration() && !function.hasOptNone();
  });
  llvm::TargetMachine *machine = &machineFor(target, optimizes);
  module.setTargetTriple(machine->getTargetTriple());
  module.setDataLayout(machine->createDataLayout());
  std::string vectorBits = std::to_string(8 * schema::sizeOf(schema::DType::F32) * target.lanes);
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.addFnAttr("tune-cpu", target.tuneCpu);
    function.addFnAttr("prefer-vector-width", vectorBits);
    function.addFnAttr("no-builtins");
    // An exception from `launch` has to pass through the host code.
    function.setUWTableKind(llvm::UWTableKind::Sync);
  }
  if (optimizes)
    tidy(module, *machine);
  if (machine->getTargetTriple().isAArch64())
    llvm::for_each(module, keepFloatSelects);

  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (output == Output::LlvmIr) {
    module.print(stream, nullptr);
  } else {
    llvm::legacy::PassManager passes;
    machine->addPassesToEmitFile(passes, stream, nullptr,
                                 output == Output::Object ? llvm::CodeGenFileType::ObjectFile
                                                          : llvm::CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return std::string(bytes);
}

llvm::Expected<std::vector<schedule::Target>> selectTargets(llvm::StringRef name,
                                                            mlir::ModuleOp graph) {
  if (std::optional<schedule::Target> target = schedule::findTarget(name))
    return std::vector{*target};
  if (name != "portable" && name != "native")
    return llvm::createStringError("unknown CPU target `" + name + "`; choose portable, native, " +
                                   llvm::join(schedule::kTargetNames, ", "));

  const bool isOnX86 = llvm::Triple(llvm::sys::getProcessTriple()).isX86();
  const bool needsDotProducts = graph && hasInt8Product(graph);
  std::vector<schedule::Target> family;
  for (llvm::StringRef member : schedule::kTargetNames)
    if (schedule::Target target = *schedule::findTarget(member);
        llvm::Triple(target.triple).isX86() == isOnX86 &&
        (needsDotProducts || !target.hasDotProducts()))
      family.push_back(std::move(target));
  if (name == "portable")
    return family;
  auto best = llvm::find_if(family, runsHere);
  if (best == family.end())
    return llvm::createStringError("this processor is too old for Voltaic, which needs " +
                                   llvm::join(family.back().features, " and "));
  best->tuneCpu = llvm::sys::getHostCPUName().str();
  return std::vector{*best};
}

} // namespace voltaic::cpu
