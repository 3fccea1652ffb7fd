#include "compiler/tiling/Budget.h"

#include "test/compiler/support/Graph.h"

#include <fmt/format.h>

namespace voltaic::testing {
namespace {

/// How many modules are planned before a budget below the state is refused.
int plansBeforeRefusal(int entries) {
  Graph g;
  g.setResults(g.random({4}));
  for (int entry : llvm::seq(1, entries)) {
    mlir::func::FuncOp copy = g.function.clone();
    copy.setName(fmt::format("entry{}", entry));
    g.module->push_back(copy);
  }
  int plans = 0;
  auto measure = [&](mlir::ModuleOp module) {
    ++plans;
    llvm::StringMap<tiling::Footprint> footprints;
    for (auto entry : module.getOps<mlir::func::FuncOp>())
      footprints[entry.getName()] = {.stateBytes = 1000};
    return std::optional(footprints);
  };
  const mlir::ScopedDiagnosticHandler silence(g.getContext(), [](mlir::Diagnostic &) {});
  EXPECT_TRUE(failed(tiling::fitToBudget(*g.module, {.bytes = 999}, measure)));
  return plans;
}

// A library has two entries for each tensor of its state.
TEST(Budget, SmallEntriesAddNoPlansToARefusal) {
  EXPECT_EQ(plansBeforeRefusal(100), plansBeforeRefusal(1));
}

} // namespace
} // namespace voltaic::testing
