// Chunks and shards of any size keep the blocks of an int8 product.
#include "compiler/ir/Entries.h"
#include "compiler/tiling/Passes.h"
#include "compiler/tiling/Ranks.h"
#include "test/compiler/support/Graph.h"

namespace voltaic::testing {
namespace {

using mlir::Value;
using reference::Tensor;
using schema::Role;

/// The weight gradient of a layer, over a batch whose padding rows hold NaN.
struct WeightGradient : Graph {
  WeightGradient(int64_t rows, int64_t tokens, int32_t live) {
    Value x = random({rows, tokens, 2});
    Value dy = random({rows, 3, tokens});
    for (Tensor &factor : arguments)
      std::fill(factor.values.begin() + std::ssize(factor.values) / rows * live,
                factor.values.end(), kNan);
    auto product = contract(apply(vt::Elementwise::Neg, dy), {2, 0, 3},
                            apply(vt::Elementwise::Abs, x), {2, 3, 1}, 2)
                       .getDefiningOp<vt::ContractOp>();
    product.setInt8(vt::Factor::Rhs);
    product.getLiveMutable().assign(argument(getI32Type(), {}, {1.0 * live}));
    setResults(reshape(product, {1, 6}));
    vt::setKey(function, {schema::EntryKind::Train});
    for (auto [index, role] :
         llvm::enumerate(std::array{Role::Input, Role::Target, Role::LiveRows}))
      function.setArgAttrs(index, vt::portAttributes(getContext(), role));
    function.setResultAttrs(0, vt::portAttributes(getContext(), Role::Prediction));
  }
};

TEST(Int8Chunks, CarryTheTermsOfTheirOpenBlock) {
  Dice dice(5);
  for (int trial = 0; trial < 150; ++trial) {
    const int64_t tokens = dice.pick({1, 1, 3, 32, 64, 100, 197, 256, 300});
    const int64_t rows = dice.between(2, 2000 / tokens);
    const int64_t chunk =
        dice.oneIn(3) ? std::min<int64_t>(32, rows - 1) : dice.between(1, rows - 1);
    const auto live = static_cast<int32_t>(dice.oneIn(2) ? rows : dice.between(1, rows));
    SCOPED_TRACE(::testing::Message() << live << " of " << rows << " rows of " << tokens
                                      << " tokens, in chunks of " << chunk);
    WeightGradient g(rows, tokens, live);
    const std::vector<Tensor> expected = g.run();
    tiling::chunkBatch(g.function, chunk);
    g.transform("vt-simplify");
    EXPECT_TRUE(sameBits(g.run(), expected));
    // No chunk's operands are kept, unless all of them are about one block.
    for (vt::ScanOp scan : g.function.getOps<vt::ScanOp>())
      EXPECT_TRUE(scan.getNumResults() == scan.getCarriedCount() || rows * tokens < 260);
  }
}

TEST(Int8Shards, GiveTheChainsOfTheWholeProduct) {
  Dice dice(6);
  int chained = 0;
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t tokens = dice.pick({1, 3, 64, 100, 197, 256, 300});
    const int64_t ranks = dice.between(2, 4);
    const int64_t rows = ranks * dice.between(1, 1000 / tokens);
    const auto live = static_cast<int32_t>(dice.oneIn(2) ? rows : dice.between(1, rows));
    SCOPED_TRACE(::testing::Message() << live << " of " << rows << " rows of " << tokens
                                      << " tokens, on " << ranks << " ranks");
    WeightGradient g(rows, tokens, live);
    const Tensor expected = g.run().front();
    ASSERT_TRUE(succeeded(tiling::shardAmongRanks(g.function, ranks)));
    ASSERT_TRUE(succeeded(mlir::verify(*g.module)));
    auto shard = llvm::cast<mlir::func::FuncOp>(g.function->getPrevNode());
    if (!vt::hasRole(vt::returnedBy(shard).front(), Role::Chains))
      continue;
    ++chained;
    Tensor total = Tensor::zeros(expected.type);
    g.arguments.push_back(g.arguments.back());
    for (int64_t rank : llvm::seq(ranks)) {
      const int64_t share = shard->getAttrOfType<mlir::IntegerAttr>(vt::kRowsInShardAttr).getInt();
      g.arguments.back().values = {static_cast<double>(rank * share)};
      const Tensor chains = llvm::cantFail(reference::run(shard, g.arguments)).front();
      for (auto [index, chain] : llvm::enumerate(chains.values)) {
        double &sum = total.values[index % total.values.size()];
        sum = static_cast<float>(sum) + static_cast<float>(chain);
      }
    }
    EXPECT_TRUE(sameBits(total, expected));
  }
  EXPECT_GE(chained, 30);
}

} // namespace
} // namespace voltaic::testing
