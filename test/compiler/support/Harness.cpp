#include "test/compiler/support/Harness.h"

#include "compiler/autograd/Passes.h"
#include "compiler/pipeline/Compile.h"
#include "compiler/reference/Interpreter.h"
#include "compiler/schedule/Ports.h"
#include "compiler/target/cpu/Machine.h"
#include "compiler/target/cpu/Tactic.h"
#include "compiler/transforms/Passes.h"
#include "runtime/backends/Open.h"
#include "runtime/backends/cuda/GpuDevice.h"
#include "runtime/support/Processor.h"
#include "test/compiler/support/Difference.h"

#include <llvm/ADT/StringExtras.h>

using namespace mlir;

namespace voltaic::testing {
namespace {

using reference::Tensor;

func::FuncOp functionIn(ModuleOp module) { return *module.getOps<func::FuncOp>().begin(); }

std::vector<Tensor> execute(const rt::Artifact &artifact, func::FuncOp function,
                            ArrayRef<Tensor> arguments, schema::Device device, int threads) {
  auto stateNamed = [&](StringAttr name) -> const schema::StateTensorT & {
    return **llvm::find_if(artifact.manifest().state,
                           [&](const auto &tensor) { return tensor->name == name.getValue(); });
  };
  // `openDevice` would first put a GPU through the known-answer check.
  const std::unique_ptr<rt::Device> backend = device == schema::Device::Cpu
                                                  ? rt::openDevice(artifact, threads)
                                                  : std::make_unique<rt::cuda::GpuDevice>(artifact);
  const auto &entries = artifact.manifest().entries;
  const auto entry = std::ranges::find(entries, function.getName().str(), &schema::EntryT::name);
  rt::Call call(artifact, static_cast<uint32_t>(entry - entries.begin()));
  // An entry has no port for a scalar that it never reads.
  auto takesNext = [&](BlockArgument argument, size_t port) {
    return port < call.entry().inputs.size() &&
           vt::hasRole(argument, call.entry().inputs[port]->role);
  };
  auto load = [&] {
    size_t port = 0;
    for (auto [argument, tensor] : llvm::zip_equal(function.getArguments(), arguments)) {
      std::vector<uint32_t> bits = tensor.toBits();
      if (StringAttr state = schedule::stateOf(argument))
        backend->importState(stateNamed(state), bits.data());
      else if (takesNext(argument, port))
        llvm::copy(bits, call.input<uint32_t>(port++).begin());
    }
  };
  // The second call meets what the first left in the arena and in scratch memory.
  for (int repeat = 0; repeat < 2; ++repeat) {
    load();
    backend->run(call);
  }

  std::vector<Tensor> results;
  size_t port = 0;
  for (OpOperand &returned : schedule::returnedBy(function)) {
    std::vector<uint32_t> bits(vt::typeOf(returned.get()).getNumElements());
    if (StringAttr state = schedule::stateOf(returned))
      backend->exportState(stateNamed(state), bits.data());
    else
      llvm::copy(call.output<uint32_t>(port++), bits.begin());
    results.push_back(Tensor::fromBits(returned.get().getType(), bits));
  }
  return results;
}

} // namespace

std::vector<Tensor> interpret(ModuleOp module, ArrayRef<Tensor> arguments) {
  OwningOpRef<ModuleOp> copy = module.clone();
  PassManager passes(module.getContext());
  vt::addDifferentiationPasses(passes);
  EXPECT_TRUE(succeeded(passes.run(*copy)));
  return llvm::cantFail(reference::run(functionIn(*copy), arguments));
}

std::vector<schedule::Target> runnableTargets(ModuleOp module) {
  schedule::Target best = llvm::cantFail(cpu::selectTargets("native", module)).front();
  const auto portable = llvm::cantFail(cpu::selectTargets("portable", module));
  std::vector<schedule::Target> targets;
  for (StringRef name : schedule::kTargetNames) {
    schedule::Target target = *schedule::findTarget(name);
    if (target.hasDotProducts() && !portable.front().hasDotProducts())
      continue;
    bool runsHere = llvm::all_of(target.features, rt::hasCpuFeature);
    targets.push_back(runsHere ? target : target.loweredTo(portable.back()));
  }
  schedule::Target &cramped = targets.emplace_back(best);
  cramped.name += "-with-a-tiny-cache";
  cramped.cacheBytes = 4096;
  cramped.sharedCacheBytes = 32768;
  // Each call moves every site on to its next tactic.
  static size_t shift = 0;
  // Every other call also gives it the unrolled code of large kernels, which is slow to compile.
  if (shift % 2 == 0)
    cramped.hotOperations = 0;
  constexpr size_t kSites = 1000;
  for (size_t site : llvm::seq(shift, shift + kSites))
    cramped.tactics.push_back(site % cpu::kTactics.size());
  ++shift;
  return targets;
}

std::string findDifference(const rt::Artifact &artifact, ModuleOp module,
                           ArrayRef<Tensor> arguments, ArrayRef<Tensor> expected,
                           schema::Device device, int threads) {
  std::vector<Tensor> actual = execute(artifact, functionIn(module), arguments, device, threads);
  for (size_t result : llvm::seq(expected.size()))
    if (std::string difference = describeDifference(actual[result], expected[result]);
        !difference.empty())
      return fmt::format("result {}: {}", result, difference);
  return {};
}

::testing::AssertionResult givesBits(ModuleOp module, ArrayRef<Tensor> arguments,
                                     ArrayRef<Tensor> expected,
                                     ArrayRef<schedule::Target> targets) {
  auto compiled = pipeline::compileVariants(module, {}, targets);
  if (!compiled)
    return ::testing::AssertionFailure() << llvm::toString(compiled.takeError());
  for (const schedule::Target &target : targets) {
    auto artifact = rt::Artifact::fromBytes(compiled->sharedObject, "test", target.name);
    for (int threads : {1, 2, 5}) {
      std::string difference =
          findDifference(artifact, module, arguments, expected, schema::Device::Cpu, threads);
      if (!difference.empty())
        return ::testing::AssertionFailure()
               << target.name << " on " << threads << " threads, " << difference;
    }
  }
  return ::testing::AssertionSuccess();
}

} // namespace voltaic::testing
