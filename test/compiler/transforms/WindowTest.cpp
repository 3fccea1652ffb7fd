// Overlapping patches and strided gradients keep the interpreter's bits when they skip their zeros.
#include "test/compiler/support/Graph.h"

namespace voltaic::testing {
namespace {

using mlir::Value;

/// One axis of a sliding window.
struct Slide {
  Slide(int64_t pixels, int64_t kernel, int64_t stride, int64_t padding, int64_t dilation = 1)
      : pixels(pixels), kernel(kernel), stride(stride), padding(padding), dilation(dilation) {}
  explicit Slide(Dice &dice)
      : kernel(dice.between(1, 5)), stride(dice.between(1, 4)), padding(dice.between(0, 2)),
        dilation(dice.between(1, 3)) {
    pixels = dilation * (kernel - 1) + dice.between(1, 7);
  }

  int64_t places() const {
    return (pixels + 2 * padding - dilation * (kernel - 1) - 1) / stride + 1;
  }
  mlir::AffineExpr at(mlir::AffineExpr place, mlir::AffineExpr tap) const {
    return place * stride + tap * dilation - padding;
  }

  int64_t pixels = 0, kernel, stride, padding, dilation;
};

/// The patches [channel, row, column, kernel row, kernel column] of `image`.
Value slideOver(Graph &g, Value image, const Slide &down, const Slide &across) {
  auto axis = [&](unsigned number) { return g.getAffineDimExpr(number); };
  return g.window(
      image, {vt::shapeOf(image)[0], down.places(), across.places(), down.kernel, across.kernel},
      {axis(0), down.at(axis(1), axis(3)), across.at(axis(2), axis(4))});
}

void expectOptimizedGradient(Graph &g, Value y, Value x) {
  g.setResults(g.grad(y, g.random(vt::shapeOf(y)), x).getResults());
  g.transform("vt-autograd");
  std::vector<reference::Tensor> expected = g.run();
  g.transform("vt-optimize");
  EXPECT_TRUE(sameBits(g.run(), expected));
}

/// The products of the optimized gradient of a convolution's input, for each pair of channels.
int64_t productsOfGradient(int64_t outputs, const Slide &down, const Slide &across) {
  Graph g;
  Value x = g.random({1, down.pixels, across.pixels});
  Value filter = g.random({outputs, 1, down.kernel, across.kernel});
  expectOptimizedGradient(
      g, g.contract(slideOver(g, x, down, across), {5, 1, 2, 3, 4}, filter, {0, 5, 3, 4}, 3), x);
  int64_t products = 0;
  for (vt::ContractOp op : g.function.getOps<vt::ContractOp>())
    products += llvm::product_of(op.getLoopSizes());
  return products / outputs;
}

TEST(OverlapAdd, KeepsTheBitsOfAnyGeometry) {
  for (uint64_t seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Slide down(dice);
    Slide across(dice);
    Graph g;
    Value x = g.random({2, down.pixels, across.pixels});
    Value patches = slideOver(g, x, down, across);
    // As in max pooling, a tap counts where its number matches.
    vt::Shape shape(vt::shapeOf(patches));
    Value counts = g.apply(vt::Elementwise::Le, {g.iota(shape, 3), g.iota(shape, 4)});
    if (seed % 3 == 0)
      patches = g.apply(vt::Elementwise::Select, {counts, patches, g.floatConstant(0)});
    expectOptimizedGradient(g, seed % 3 == 1 ? patches : g.sum(patches, {3, 4}), x);
  }
}

TEST(WindowOfBroadcast, RepeatsOnlyAlongTheAxesThatItLeaves) {
  Graph g;
  auto axis = [&](unsigned number) { return g.getAffineDimExpr(number); };
  Value planes = g.broadcast(g.random({3}), {3, 4, 10}, {0});
  g.setResults(g.window(planes, {3, 4, 5}, {axis(0), axis(1), axis(2) * 2 + axis(1) - 1}));
  std::vector<reference::Tensor> expected = g.run();
  g.transform("vt-simplify");
  EXPECT_TRUE(sameBits(g.run(), expected));
  Value read = g.results().front().getDefiningOp<vt::WindowOp>().getInput();
  EXPECT_EQ(vt::typeOf(read).getNumElements(), 3 * 10);
}

TEST(SplitPhases, KeepsTheBitsOfAnyGeometry) {
  for (uint64_t seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    Slide down(dice);
    Slide across(dice);
    if (seed % 3 != 0)
      down.dilation = across.dilation = 1;
    // With more than 64 outputs, the sums have several chains.
    const int64_t outputs[] = {1, 2, 17, 64, 100, 128, 256};
    productsOfGradient(outputs[seed % std::size(outputs)], down, across);
  }
}

TEST(SplitPhases, MultipliesOnlyTheTapsOfTheKernel) {
  Slide halves(8, 3, 2, 1);
  EXPECT_EQ(productsOfGradient(64, halves, halves), 4 * 4 * 9);
  EXPECT_EQ(productsOfGradient(256, halves, halves), 4 * 4 * 9);
  // Without the two taps that pad one phase, its two chains would become one.
  EXPECT_EQ(productsOfGradient(128, halves, halves), 4 * 4 * 11);
}

TEST(SplitPhases, SkipsThePixelsThatADilatedKernelMisses) {
  Slide even(8, 3, 2, 2, /*dilation=*/2);
  EXPECT_EQ(productsOfGradient(100, even, even), 4 * 4 * 9);
  // A stride of 4 leaves gaps between the pixels that are reached.
  EXPECT_EQ(productsOfGradient(100, {12, 3, 4, 1, 2}, {9, 2, 3, 0, 3}), 6 * 3 * 6);
}

} // namespace
} // namespace voltaic::testing
