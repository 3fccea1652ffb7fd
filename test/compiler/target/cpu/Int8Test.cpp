// Quantizers and int8 products give the interpreter's bits with the tiling of every CPU.
#include "test/compiler/support/Kernels.h"

#include <fmt/ranges.h>

namespace voltaic::testing {
namespace {

using Sizes = std::vector<int>;

std::string tensorOf(const Sizes &first, const Sizes &second) {
  Sizes shape = first;
  llvm::append_range(shape, second);
  return fmt::format("tensor<{}xf32>", fmt::join(shape, "x"));
}

/// The loops of a factor whose axes are two runs of consecutive loops.
std::string loopsOf(size_t first, size_t firstCount, size_t second, size_t secondCount) {
  auto loops = llvm::to_vector(llvm::seq(first, first + firstCount));
  llvm::append_range(loops, llvm::seq(second, second + secondCount));
  return fmt::format("[{}]", fmt::join(loops, ", "));
}

/// One step on a layer whose rows, inputs and outputs may each be several axes. Every tensor is
/// quantized in both directions, and the gradient has a fused producer that is also stored.
std::string int8Step(const Sizes &rows, const Sizes &inputs, const Sizes &outputs) {
  const size_t r = rows.size(), i = inputs.size(), o = outputs.size();
  return fmt::format(R"(
    !x = {0}
    !w = {1}
    !y = {2}
    vt.state weight "w" : !w
    func.func @train(%w: !w {{vt.state = "w"}}, %x: !x {{vt.port = #vt.port<input>}},
                     %live: tensor<i32> {{vt.port = #vt.port<input>}})
        -> (!w {{vt.state = "w"}}, !x {{vt.port = #vt.port<prediction>}},
            !y {{vt.port = #vt.port<prediction>}}) {{
      %y = vt.contract %x {3}, %w {4} int8 rhs : !x, !w to !y
      %size = vt.abs %y : !y
      %dy = vt.mul %y, %size : !y
      %dw = vt.contract %dy {5}, %x {6} int8 rhs live %live : !y, !x to !w
      %next = vt.sub %w, %dw : !w
      %dx = vt.contract %w {7}, %dy {8} int8 lhs : !w, !y to !x
      return %next, %dx, %dy : !w, !x, !y
    }})",
                     tensorOf(rows, inputs), tensorOf(outputs, inputs), tensorOf(rows, outputs),
                     loopsOf(0, r, r + o, i), loopsOf(r, o, r + o, i), loopsOf(o + i, r, 0, o),
                     loopsOf(o + i, r, o, i), loopsOf(r + i, o, r, i), loopsOf(0, r, r + i, o));
}

TEST_F(Kernels, Int8LayersThatEndInsideRunsPanelsAndBlocks) {
  const std::vector<std::array<int, 3>> shapes{{1, 1, 1}, {3, 300, 7}, {290, 270, 50}};
  for (auto [rows, inputs, outputs] : shapes)
    EXPECT_TRUE(check(int8Step({rows}, {inputs}, {outputs}), rows));
}

TEST_F(Kernels, Int8BlocksThatCrossRows) {
  EXPECT_TRUE(check(int8Step({8, 37}, {48}, {20}), 7));
  EXPECT_TRUE(check(int8Step({3, 96}, {2, 32}, {24}), 3));
  // No factor's lines fill whole vectors, and no direction's terms begin with a panel.
  EXPECT_TRUE(check(int8Step({5, 13}, {11, 25}, {3, 5}), 4));
}

TEST_F(Kernels, Int8SumsStopAtTheLiveRows) {
  for (int live : {0, 1030})
    EXPECT_TRUE(check(int8Step({1100}, {16}, {8}), live)) << live << " live rows";
}

TEST_F(Kernels, Int8ProductsOfViewsAndBatches) {
  EXPECT_TRUE(check(R"(
    func.func @f(%heads: tensor<3x40x24xf32> {vt.port = #vt.port<input>},
                 %w: tensor<72x20xf32> {vt.port = #vt.port<input>},
                 %each: tensor<3x24x17xf32> {vt.port = #vt.port<input>},
                 %v: tensor<3x24xf32> {vt.port = #vt.port<input>})
        -> (tensor<40x20xf32> {vt.port = #vt.port<prediction>},
            tensor<3x40x17xf32> {vt.port = #vt.port<prediction>},
            tensor<3xf32> {vt.port = #vt.port<prediction>}) {
      %moved = vt.transpose %heads [1, 0, 2] : tensor<3x40x24xf32> to tensor<40x3x24xf32>
      %merged = vt.reshape %moved : tensor<40x3x24xf32> to tensor<40x72xf32>
      %y = vt.contract %merged [0, 2], %w [2, 1] int8 rhs
          : tensor<40x72xf32>, tensor<72x20xf32> to tensor<40x20xf32>
      %z = vt.contract %heads [0, 1, 3], %each [0, 3, 2] int8 rhs
          : tensor<3x40x24xf32>, tensor<3x24x17xf32> to tensor<3x40x17xf32>
      %dots = vt.contract %v [0, 1], %v [0, 1] int8 lhs
          : tensor<3x24xf32>, tensor<3x24xf32> to tensor<3xf32>
      return %y, %z, %dots : tensor<40x20xf32>, tensor<3x40x17xf32>, tensor<3xf32>
    })"));
}

/// Each line meets each other, in both directions and as either factor.
TEST_F(Kernels, Int8ExtremeBlocks) {
  constexpr int kLines = 24, kTerms = 256;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  auto module = mlir::parseSourceString<mlir::ModuleOp>(R"(
    !x = tensor<24x256xf32>
    !t = tensor<256x24xf32>
    !y = tensor<24x24xf32>
    func.func @f(%x: !x {vt.port = #vt.port<input>}, %t: !t {vt.port = #vt.port<input>})
        -> (!y {vt.port = #vt.port<prediction>}, !y {vt.port = #vt.port<prediction>}) {
      %y = vt.contract %x [0, 2], %t [2, 1] int8 rhs : !x, !t to !y
      %z = vt.contract %x [0, 2], %t [2, 1] int8 lhs : !x, !t to !y
      return %y, %z : !y, !y
    })",
                                                        context.get());
  ASSERT_TRUE(module);
  auto termOf = [&](int line, int term) -> float {
    // One term in each run rotates into sixteen of equal size, so that every wide byte is 127 or
    // -127, and every narrow pair rounds from 63.5 to its bound of 128.
    if (line < 8)
      return term % 16 != line / 2 * 3 ? 0 : line % 2 == 0 ? 1 : -1;
    const float noise = static_cast<float>(random() >> 8) * 0x1p-23F - 1;
    const std::array spikes{std::numeric_limits<float>::quiet_NaN(), kInfinity, -kInfinity, 3e38F};
    if (line < 12)
      return term == 37 * line % kTerms ? spikes[line - 8] : noise;
    const std::array scales{0.0F, 0x1p-140F, 0x1p-104F, 0x1p-103F, 0x1p-70F, 0x1p60F, 0x1p124F};
    return line < 19 ? noise * scales[line - 12] : std::round(4 * noise);
  };
  std::vector<reference::Tensor> arguments;
  for (mlir::Type type : (*module->getOps<mlir::func::FuncOp>().begin()).getArgumentTypes())
    arguments.push_back(reference::Tensor::zeros(type));
  for (int line : llvm::seq(kLines))
    for (int term : llvm::seq(kTerms))
      arguments[0].values[line * kTerms + term] = arguments[1].values[term * kLines + line] =
          termOf(line, term);
  EXPECT_TRUE(deviceGivesBits(*module, arguments, interpret(*module, arguments)));
}

} // namespace
} // namespace voltaic::testing
