// Where the analysis lets equal rows share one computation, the interpreter gives them equal bits.
#include "compiler/analysis/EqualRows.h"

#include "test/compiler/support/Graph.h"

namespace voltaic::testing {
namespace {

using mlir::Value;

bool hasRows(Value tensor, int64_t rows) {
  return vt::rankOf(tensor) > 0 && vt::shapeOf(tensor).front() == rows;
}

reference::Tensor withFirstRowEverywhere(reference::Tensor tensor) {
  const size_t width = tensor.values.size() / tensor.type.getDimSize(0);
  for (size_t index = width; index < tensor.values.size(); ++index)
    tensor.values[index] = tensor.values[index % width];
  return tensor;
}

/// Makes most arguments with so many rows a batch of equal ones. The others stand for weights.
void markBatch(Graph &g, int64_t rows, Dice &dice) {
  const size_t given = g.arguments.size();
  Value live = g.integer(static_cast<int32_t>(rows));
  g.setInsertionPointToStart(&g.function.front());
  for (size_t index = 0; index < given; ++index) {
    Value input = g.function.front().getArgument(index);
    if (!hasRows(input, rows) || dice.oneIn(4))
      continue;
    g.arguments[index] = withFirstRowEverywhere(g.arguments[index]);
    auto marker = vt::BatchOp::create(g, input.getType(), input, live);
    input.replaceAllUsesExcept(marker, marker);
  }
  g.function.removeArgAttrsAttr();
}

TEST(EqualRows, GetEqualBitsUnlessADifferenceIsFound) {
  int accepted = 0;
  int rightlyRefused = 0;
  for (uint64_t seed = 0; seed < 400; ++seed) {
    Graph g(seed, {.draws = 8, .indexing = true});
    Dice dice(seed);
    llvm::ArrayRef<int64_t> shape = vt::shapeOf(dice.pick(g.function.getArguments()));
    if (shape.empty() || shape.front() == 1)
      continue;
    markBatch(g, shape.front(), dice);
    llvm::SmallVector<Value> candidates;
    for (mlir::Operation &op : g.function.front())
      if (!llvm::isa<vt::BatchOp>(op))
        llvm::copy_if(op.getResults(), std::back_inserter(candidates),
                      [&](Value result) { return hasRows(result, shape.front()); });
    g.setResults(candidates);
    const std::vector<reference::Tensor> results = g.run();
    for (auto [candidate, result] : llvm::zip_equal(candidates, results)) {
      g.setResults(candidate);
      g.function.setResultAttrs(0, vt::portAttributes(g.getContext(), schema::Role::Prediction));
      const auto rowsAreEqual = sameBits(result, withFirstRowEverywhere(result));
      if (vt::findRowDifference(g.function)) {
        rightlyRefused += rowsAreEqual ? 0 : 1;
        continue;
      }
      ++accepted;
      EXPECT_TRUE(rowsAreEqual) << "seed " << seed << ", "
                                << candidate.getDefiningOp()->getName().getStringRef().str();
    }
  }
  EXPECT_GT(accepted, 100);
  EXPECT_GT(rightlyRefused, 100);
}

} // namespace
} // namespace voltaic::testing
