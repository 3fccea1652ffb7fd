// Scatter-adds that sort their ids give the interpreter's bits. Built for the CPU and for the GPU.
#include "compiler/ir/Entries.h"
#include "compiler/pipeline/Compile.h"
#include "compiler/schedule/Passes.h"
#include "test/compiler/support/Graph.h"
#include "test/compiler/support/Harness.h"

namespace voltaic::testing {
namespace {

class Scatters : public ::testing::Test {
protected:
  Scatters() {
    graph.getContext()->appendDialectRegistry(pipeline::makeContext()->getDialectRegistry());
    graph.getContext()->loadAllAvailableDialects();
  }

  /// Ids from -1 to `entries`, of which the share `hot` name one entry.
  mlir::Value ids(llvm::ArrayRef<int64_t> shape, int64_t entries, double hot = 0) {
    std::vector<double> values(llvm::product_of(shape));
    for (double &id : values)
      id =
          static_cast<double>(dice.uniform(0, 1) < hot ? entries / 2 : dice.below(entries + 2) - 1);
    return graph.argument(graph.getI32Type(), shape, std::move(values));
  }

  /// Checks both the rewritten graph and its kernels.
  void expectBits(mlir::ValueRange results) {
    graph.setResults(results);
    auto port = [&](schema::Role role) { return vt::portAttributes(graph.getContext(), role); };
    graph.function.setAllArgAttrs(std::vector(graph.arguments.size(), port(schema::Role::Input)));
    graph.function.setAllResultAttrs(std::vector(results.size(), port(schema::Role::Prediction)));
    const std::vector<reference::Tensor> expected = graph.run();
    EXPECT_TRUE(deviceGivesBits(*graph.module, graph.arguments, expected));

    mlir::PassManager passes(graph.getContext());
    passes.addNestedPass<mlir::func::FuncOp>(schedule::createSortScattersPass());
    ASSERT_TRUE(succeeded(passes.run(*graph.module)));
    for (mlir::Value result : graph.results())
      EXPECT_TRUE(result.getDefiningOp<vt::SegmentSumOp>());
    EXPECT_TRUE(sameBits(graph.run(), expected));
  }

  Graph graph;
  Dice dice{2};
};

TEST_F(Scatters, SumSkewedIdsAndStopAtTheLiveRows) {
  expectBits(
      {graph.scatterAdd(graph.random({700, 19}), ids({700}, 40, 0.8), 40),
       graph.scatterAdd(graph.random({300}), ids({300}, 1), 1),
       graph.scatterAdd(graph.random({30, 17, 2, 36}), ids({30, 17}, 9), 9, 0, graph.integer(23))});
}

TEST_F(Scatters, SortInSeveralBlocksAndPasses) {
  expectBits(graph.scatterAdd(graph.random({8500}), ids({8500}, 1024, 0.1), 1024));
}

TEST_F(Scatters, SortEachListOfASharedAxis) {
  expectBits(graph.scatterAdd(graph.random({3, 2, 300, 5}), ids({3, 2, 300}, 11), 11, 2));
}

TEST_F(Scatters, ReadLookedUpUpdatesFromTheirTable) {
  mlir::Value messages = graph.gather(graph.random({50, 8}), ids({600}, 50));
  expectBits(graph.scatterAdd(messages, ids({600}, 30), 30));
}

} // namespace
} // namespace voltaic::testing
