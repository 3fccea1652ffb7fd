// Reads what `voltaic compile --emit graph` prints, and checks that a compiled training step gives
// the interpreter's bits. The step starts from the model's initial weights, on random data. With
// `VOLTAIC_TEST_TARGETS=all`, it is compiled for all of the device's targets.
#include "compiler/pipeline/Compile.h"
#include "compiler/schedule/Ports.h"
#include "compiler/tiling/SlicedRegion.h"
#include "test/compiler/support/Dice.h"
#include "test/compiler/support/Harness.h"

#include <llvm/Support/MemoryBuffer.h>
#include <mlir/Parser/Parser.h>

#include <cmath>

using namespace mlir;

namespace voltaic::testing {
namespace {

using reference::Tensor;
using State = llvm::StringMap<Tensor>;

/// Two rows keep the interpreter quick. But the rows of an int8 product are rounded together, so it
/// gets all but one.
int64_t liveRowsFor(func::FuncOp function) {
  WalkResult walk = function.walk([](vt::ContractOp product) {
    return product.getInt8() ? WalkResult::interrupt() : WalkResult::advance();
  });
  return walk.wasInterrupted() ? std::max<int64_t>(tiling::batchRowsOf(function) - 1, 2) : 2;
}

std::vector<Tensor> argumentsFor(func::FuncOp function, const State &state) {
  // Every example has at least this many classes, tokens or ids.
  constexpr int64_t kIds = 5;
  Dice dice(1);
  std::vector<Tensor> arguments;
  for (BlockArgument argument : function.getArguments()) {
    if (StringAttr name = schedule::stateOf(argument)) {
      arguments.push_back(state.at(name));
      continue;
    }
    bool isFloat = vt::elementOf(argument).isF32();
    for (double &value : arguments.emplace_back(Tensor::zeros(argument.getType())).values) {
      if (vt::rankOf(argument) > 0)
        value = isFloat ? dice.uniform(0, 1) : static_cast<double>(dice.below(kIds));
      else if (vt::hasRole(argument, schema::Role::LiveRows))
        value = static_cast<double>(liveRowsFor(function));
      else
        value = isFloat ? 0x1p-8 : vt::hasRole(argument, schema::Role::TotalSteps) ? 1000 : 2;
    }
  }
  return arguments;
}

OwningOpRef<ModuleOp> withOnly(ModuleOp graph, StringRef entry) {
  OwningOpRef<ModuleOp> module = graph.clone();
  for (func::FuncOp function : llvm::make_early_inc_range(module->getOps<func::FuncOp>()))
    if (function.getName() != entry)
      function.erase();
  return module;
}

TEST(TrainingStep, GivesTheInterpretersBits) {
  auto context = pipeline::makeContext();
  auto graph =
      parseSourceString<ModuleOp>((*llvm::MemoryBuffer::getSTDIN())->getBuffer(), context.get());
  ASSERT_TRUE(graph);
  State state;
  for (StringRef entry : {"init_weights", "init_optimizer", "train"}) {
    OwningOpRef<ModuleOp> module = withOnly(*graph, entry);
    auto function = module->lookupSymbol<func::FuncOp>(entry);
    ASSERT_TRUE(function) << entry.str();
    std::vector<Tensor> arguments = argumentsFor(function, state);
    std::vector<Tensor> results = interpret(*module, arguments);
    for (auto [returned, result] : llvm::zip_equal(schedule::returnedBy(function), results)) {
      // All NaNs are alike, and would hide a difference.
      EXPECT_TRUE(llvm::all_of(result.values, [](double value) { return std::isfinite(value); }));
      if (StringAttr name = schedule::stateOf(returned))
        state[name] = result;
    }
    bool takesAll = entry == "train" && std::getenv("VOLTAIC_TEST_TARGETS");
    EXPECT_TRUE(
        deviceGivesBits(*module, arguments, results, takesAll ? Coverage::Every : Coverage::Usual))
        << entry.str();
  }
}

} // namespace
} // namespace voltaic::testing
