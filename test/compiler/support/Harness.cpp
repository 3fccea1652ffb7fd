#include "test/compiler/support/Harness.h"

#include "compiler/autograd/Passes.h"
#include "compiler/pipeline/Variants.h"
#include "compiler/reference/Interpreter.h"
#include "compiler/schedule/Ports.h"
#include "compiler/target/cpu/Machine.h"
#include "compiler/target/cpu/Tactic.h"
#include "compiler/transforms/Passes.h"
#include "runtime/backends/cpu/CpuBackend.h"
#include "runtime/backends/cuda/GpuBackend.h"
#include "runtime/exec/Executor.h"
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
  rt::ThreadPool pool(threads);
  // An `Executor` would first put the GPU through the known-answer check.
  std::unique_ptr<rt::Backend> backend;
  if (device == schema::Device::Cpu)
    backend = std::make_unique<rt::CpuBackend>(artifact, pool);
  else
    backend = std::make_unique<rt::cuda::GpuBackend>(artifact);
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
      std::vector<uint32_t> words = tensor.toBits();
      const void *values = words.data();
      if (StringAttr state = schedule::stateOf(argument))
        backend->invoke(stateNamed(state).import_entry, &values, nullptr);
      else if (takesNext(argument, port))
        llvm::copy(words, call.input<uint32_t>(port++).begin());
    }
  };
  // The second call meets what the first left in the arena and in scratch memory.
  for (int repeat = 0; repeat < 2; ++repeat) {
    load();
    backend->invoke(call.entryIndex(), call.inputData(), call.outputData());
  }

  std::vector<Tensor> results;
  size_t port = 0;
  for (OpOperand &returned : schedule::returnedBy(function)) {
    std::vector<uint32_t> words(vt::typeOf(returned.get()).getNumElements());
    void *values = words.data();
    if (StringAttr state = schedule::stateOf(returned))
      backend->invoke(stateNamed(state).export_entry, nullptr, &values);
    else
      llvm::copy(call.output<uint32_t>(port++), words.begin());
    results.push_back(Tensor::fromBits(returned.get().getType(), words));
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

std::vector<schedule::Target> runnableTargets() {
  schedule::Target best = llvm::cantFail(cpu::selectTargets("native")).front();
  schedule::Target baseline = llvm::cantFail(cpu::selectTargets("portable")).back();
  std::vector<schedule::Target> targets;
  for (StringRef name : {"x86-64-v4", "x86-64-v3", "aarch64"}) {
    schedule::Target target = *schedule::findTarget(name);
    bool runsHere = name == best.name || name == baseline.name;
    targets.push_back(runsHere ? target : target.loweredTo(baseline));
  }
  schedule::Target &cramped = targets.emplace_back(best);
  cramped.name += "-with-a-tiny-cache";
  cramped.cacheBytes = 4096;
  // Each call moves every site on to its next tactic.
  static size_t turn = 0;
  constexpr size_t kSites = 1000;
  for (size_t site : llvm::seq(turn, turn + kSites))
    cramped.tactics.push_back(site % cpu::kTactics.size());
  ++turn;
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
