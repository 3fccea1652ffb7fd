// Kernels that skip a pruned weight's zeros, against the interpreter on the masked dense weight.
#include "compiler/sparse/Embed.h"
#include "compiler/sparse/Patterns.h"
#include "test/compiler/support/Dice.h"
#include "test/compiler/support/Kernels.h"

#include <fmt/ranges.h>

#include <cmath>
#include <span>

namespace voltaic::testing {
namespace {

using reference::Tensor;
using sparse::Pattern;
using Shape = std::vector<int64_t>;

std::string typeOf(const Shape &shape) {
  return fmt::format("tensor<{}xf32>", fmt::join(shape, "x"));
}

/// `body` makes `%y` from `%x` and the weight `%w`, with {x}, {w} and {y} for their types.
std::string layer(const Shape &x, const Shape &w, const Shape &y, const std::string &body) {
  return fmt::format(fmt::runtime(R"(
    vt.state weight "w" : {w}
    func.func @infer(%x: {x} {{vt.port = #vt.port<input>}}, %w: {w} {{vt.state = "w"}})
        -> ({y} {{vt.port = #vt.port<prediction>}}) {{)" +
                                  body + R"(
      %squared = vt.mul %y, %y : {y}
      %z = vt.sub %y, %squared : {y}
      return %z : {y}
    }})"),
                     fmt::arg("x", typeOf(x)), fmt::arg("w", typeOf(w)), fmt::arg("y", typeOf(y)));
}

std::string linear(int64_t rows, int64_t inputs, int64_t outputs) {
  return layer({rows, inputs}, {outputs, inputs}, {rows, outputs},
               "%y = vt.contract %x [0, 2], %w [1, 2] : {x}, {w} to {y}");
}

std::string randomLayer(Dice &dice, uint64_t kind) {
  const int64_t outputs = dice.pick<int64_t>({16, 23, 32, 48, 77, 160});
  const int64_t inputs = dice.pick<int64_t>({17, 64, 256, 257, 600});
  const int64_t rows = dice.pick<int64_t>({1, 2, 7, 16, 37});
  if (kind == 0)
    return linear(rows, inputs, outputs);
  if (kind == 1)
    return layer({3, rows, inputs}, {inputs, outputs}, {3, rows, outputs},
                 "%y = vt.contract %w [3, 2], %x [0, 1, 3] : {w}, {x} to {y}");
  const int64_t channels = dice.pick<int64_t>({16, 19, 40, 64});
  const int64_t side = dice.between(4, 7), taps = dice.between(1, 3);
  const int64_t stride = dice.between(1, 2), padding = dice.between(0, 1);
  const int64_t places = (side + 2 * padding - taps) / stride + 1, images = dice.between(1, 2);
  return layer({images, channels, side, side}, {outputs, channels, taps, taps},
               {images, outputs, places, places},
               fmt::format(R"(
      %p = vt.window %x at affine_map<(n, c, h, w, i, j) -> (n, c, h * {0} + i - {1}, w * {0} + j - {1})>
          : {{x}} to {2}
      %y = vt.contract %p [0, 6, 2, 3, 4, 5], %w [1, 6, 4, 5] : {2}, {{w}} to {{y}})",
                           stride, padding,
                           typeOf({images, channels, places, places, taps, taps})));
}

/// A layer with random values, and its weight pruned.
struct Pruned {
  Pruned(mlir::MLIRContext &context, const std::string &source, sparse::Pruning pruning, Dice &dice)
      : module(mlir::parseSourceString<mlir::ModuleOp>(source, &context)),
        function(module->lookupSymbol<mlir::func::FuncOp>("infer")),
        x(Tensor::zeros(function.getArgumentTypes()[0])),
        w(Tensor::zeros(function.getArgumentTypes()[1])) {
    for (double &value : llvm::concat<double>(x.values, w.values))
      value = dice.uniform(-1, 1);
    mask = sparse::chooseMask(sparse::findMatrices(function).front(),
                              llvm::to_vector_of<float>(w.values), pruning);
    for (auto [value, stays] : llvm::zip_equal(w.values, mask))
      value = stays ? value : 0;
  }

  Tensor denseResult() { return interpret(*module, {x, w}).front(); }

  /// Returns whether a kernel then skips zeros.
  bool embed() {
    const auto values = llvm::to_vector_of<float>(w.values);
    const auto bytes = std::as_bytes(std::span(values));
    sparse::embedState(function, {{"w", {{bytes.data(), bytes.size()}, /*isPruned=*/true}}});
    return llvm::cantFail(pipeline::printStage(*module, pipeline::Stage::Schedule, {}))
               .find("vt.sparse") != std::string::npos;
  }

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
  Tensor x, w;
  std::vector<uint32_t> mask;
};

class Sparse : public Kernels {};

TEST_F(Sparse, RandomLayersGiveTheBitsOfTheMaskedDenseOnes) {
  const char *wanted = std::getenv("VOLTAIC_TEST_SEEDS");
  for (uint64_t seed : llvm::seq<uint64_t>(wanted ? std::stoull(wanted) : 16)) {
    Dice dice(seed);
    const std::string source = randomLayer(dice, seed % 4);
    const Pattern pattern = dice.pick({Pattern::Block, Pattern::Channel});
    Pruned layer(*context, source, {pattern, dice.pick({0.5, 0.75, 0.95})}, dice);
    // Lists of very different lengths, and empty ones.
    if (dice.oneIn(3))
      std::fill_n(layer.w.values.begin(), layer.w.values.size() / 2, 0);
    const Tensor expected = layer.denseResult();
    EXPECT_TRUE(layer.embed()) << source;
    EXPECT_TRUE(deviceGivesBits(*layer.module, layer.x, expected)) << "seed " << seed << source;
  }
}

TEST_F(Sparse, EmbeddedBoolsAreReadAtTheirStoredSize) {
  auto module = mlir::parseSourceString<mlir::ModuleOp>(R"(
    func.func @infer(%mask: tensor<3xi1> {vt.state = "mask"}) -> tensor<3xi1> {
      return %mask : tensor<3xi1>
    })",
                                                        context.get());
  auto function = *module->getOps<mlir::func::FuncOp>().begin();
  const std::array<int32_t, 3> stored{1, 0, 1};
  const auto bytes = std::as_bytes(std::span(stored));
  sparse::embedState(function, {{"mask", {{bytes.data(), bytes.size()}}}});
  auto constant = llvm::cast<vt::ConstantOp>(function.front().front());
  EXPECT_TRUE(llvm::equal(constant.getValue().getValues<bool>(), std::array{true, false, true}));
}

TEST_F(Sparse, TwoOfFourStaysDenseAndKeepsItsBits) {
  Dice dice(0);
  Pruned layer(*context, linear(5, 300, 40), {Pattern::TwoOfFour, 0.5}, dice);
  for (size_t first = 0; first < layer.mask.size(); first += 4)
    ASSERT_EQ(llvm::count(llvm::ArrayRef(layer.mask).slice(first, 4), 1), 2);
  const Tensor expected = layer.denseResult();
  EXPECT_FALSE(layer.embed());
  EXPECT_TRUE(deviceGivesBits(*layer.module, layer.x, expected));
}

TEST_F(Sparse, AnUnderflowToMinusZeroDoesNotShow) {
  Dice dice(0);
  Pruned layer(*context, linear(2, 64, 16), {Pattern::Block, 0.75}, dice);
  for (double &value : layer.x.values)
    value = 0x1p-100;
  for (double &value : layer.w.values)
    value = value == 0 ? 0 : -0x1p-100;
  const Tensor expected = layer.denseResult();
  EXPECT_TRUE(layer.embed());
  EXPECT_TRUE(deviceGivesBits(*layer.module, layer.x, expected));
}

TEST_F(Sparse, NanAndInfinityReachOnlyTheBlocksThatAreLeft) {
  constexpr int64_t kInputs = 32, kOutputs = 160;
  Dice dice(0);
  Pruned layer(*context, linear(2, kInputs, kOutputs), {Pattern::Block, 0.5}, dice);
  const Tensor finite = layer.denseResult();
  layer.x.values[0] = NAN;
  layer.x.values[kInputs] = INFINITY;
  Tensor expected = layer.denseResult();
  int64_t spared = 0;
  for (size_t index : llvm::seq(expected.values.size()))
    if (layer.mask[index % kOutputs * kInputs] == 0) {
      ASSERT_TRUE(std::isnan(expected.values[index]));
      expected.values[index] = finite.values[index];
      ++spared;
    }
  ASSERT_GT(spared, 0);
  ASSERT_LT(spared, std::ssize(expected.values));
  EXPECT_TRUE(layer.embed());
  EXPECT_TRUE(deviceGivesBits(*layer.module, layer.x, expected));
}

} // namespace
} // namespace voltaic::testing
