// Convolution and pooling, against their definitions written as loops.
#include "test/compiler/frontend/Waves.h"

#include <llvm/ADT/Sequence.h>

namespace voltaic::frontend::test {
namespace {

using llvm::seq;
using testing::ElementsAre;
using testing::HasSubstr;

struct Geometry {
  int stride, padding, dilation, groups;

  std::string arguments() const {
    return fmt::format("stride={}, padding={}, dilation={}, groups={}", stride, padding, dilation,
                       groups);
  }
};

constexpr Geometry kGeometries[] = {{1, 0, 1, 1}, {2, 1, 1, 1}, {1, 2, 2, 2}, {3, 1, 2, 2}};
/// [channels, height, width] on the two sides of a convolution, whose kernel is 3 by 2.
using Side = std::array<int, 3>;

/// Calls `term(wide, weight, narrow)` with the indices of every product of one image.
void forEachTerm(Side wide, Side narrow, Geometry g, llvm::function_ref<void(int, int, int)> term) {
  int perGroup = wide[0] / g.groups;
  for (int place : seq(narrow[0] * narrow[1] * narrow[2])) {
    int out = place / (narrow[1] * narrow[2]);
    for (int tap : seq(perGroup * 6)) {
      int channel = out / (narrow[0] / g.groups) * perGroup + tap / 6;
      int y = place / narrow[2] % narrow[1] * g.stride + tap / 2 % 3 * g.dilation - g.padding;
      int x = place % narrow[2] * g.stride + tap % 2 * g.dilation - g.padding;
      if (y >= 0 && y < wide[1] && x >= 0 && x < wide[2])
        term((channel * wide[1] + y) * wide[2] + x, out * perGroup * 6 + tap, place);
    }
  }
}

Numbers filledWith(const Numbers &bias, Side side) {
  Numbers image;
  for (double value : bias)
    image.insert(image.end(), static_cast<size_t>(side[1]) * side[2], value);
  return image;
}

TEST(Convolution, MatchesItsDefinition) {
  for (Geometry g : kGeometries) {
    Tensors state =
        applyLayer("conv2d(4, 6, [3, 2], " + g.arguments() + ")", "f(wave([1, 4, 7, 6]))");
    Side narrow{6, (6 + 2 * g.padding - 2 * g.dilation) / g.stride + 1,
                (5 + 2 * g.padding - g.dilation) / g.stride + 1};
    Numbers x = wave(4 * 7 * 6);
    Numbers expected = filledWith(state["f.bias"], narrow);
    forEachTerm({4, 7, 6}, narrow, g, [&](int from, int weight, int to) {
      expected[to] += x[from] * state["f.weight"].at(weight);
    });
    EXPECT_THAT(state["result"], near(expected)) << g.arguments();
  }
}

TEST(Convolution, TransposedRunsTheSameTermsBackwards) {
  for (Geometry g : kGeometries) {
    int extra = g.stride - 1;
    Tensors state = applyLayer(
        fmt::format("conv_transpose2d(6, 4, [3, 2], output_padding={}, {})", extra, g.arguments()),
        "f(wave([1, 6, 4, 5]))");
    Side wide{4, 3 * g.stride - 2 * g.padding + 2 * g.dilation + extra + 1,
              4 * g.stride - 2 * g.padding + g.dilation + extra + 1};
    Numbers x = wave(6 * 4 * 5);
    Numbers expected = filledWith(state["f.bias"], wide);
    forEachTerm(wide, {6, 4, 5}, g, [&](int to, int weight, int from) {
      expected[to] += x[from] * state["f.weight"].at(weight);
    });
    EXPECT_THAT(state["result"], near(expected)) << g.arguments();
  }
}

TEST(Convolution, InOneDimension) {
  std::string operands = "x = tensor([[[1, 2, 3, 4.0]]])\nw = tensor([[[10, 1.0]]])";
  EXPECT_THAT(compute("convolve(x, w, padding=\"valid\")", operands), ElementsAre(12, 23, 34));
  EXPECT_THAT(compute("convolve(x, w, padding=\"same\")", operands), ElementsAre(12, 23, 34, 40));
  EXPECT_THAT(compute("convolve(x, w, stride=2, padding=1)", operands), ElementsAre(1, 23, 40));
  Tensors state = applyLayer("conv1d(2, 1, 2, bias=false)", "f(ones([1, 2, 2]))");
  EXPECT_THAT(state["result"], near({llvm::sum_of(state["f.weight"], 0.0)}));
  EXPECT_FALSE(state.contains("f.bias"));
}

TEST(Convolution, SumsOverTheKernelAndThenTheChannels) {
  // The large terms are the two channels of the first tap, so they cancel before the 1 comes.
  EXPECT_THAT(compute("convolve(tensor([[[1e8, 1], [-1e8, 0]]]), ones([1, 2, 2]))"),
              ElementsAre(1));
}

TEST(Pooling, TakesMaximaAndMeans) {
  std::string x = "x = tensor([[[[1, -2, 3, 0, 9], [-4, -5, 6, 2, 9], [-7, -8, 1, 1, 9.0]]]])";
  EXPECT_THAT(compute("max_pool2d(x, 2)", x), ElementsAre(1, 6));
  EXPECT_THAT(compute("max_pool2d(x, [2, 3], stride=[1, 2])", x), ElementsAre(6, 9, 6, 9));
  EXPECT_THAT(compute("max_pool2d(x, 3, stride=2, padding=1)", x), ElementsAre(1, 6, 9, -4, 6, 9));
  EXPECT_THAT(compute("avg_pool2d(x, 2)", x), ElementsAre(-2.5, 2.75));
  EXPECT_THAT(compute("avg_pool2d(x, 2, stride=4, padding=1)", x), ElementsAre(0.25, 2.25));
  EXPECT_THAT(compute("upsample(x[..., :1, :2], 2)", x), ElementsAre(1, 1, -2, -2, 1, 1, -2, -2));
}

TEST(Pooling, TheFirstGreatestElementGetsTheGradient) {
  EXPECT_THAT(compute("grad(sum(max_pool2d(x, 2, stride=1)), x)",
                      "x = tensor([[[[0, 5, 5], [5, 5, 1.0]]]])"),
              ElementsAre(0, 2, 0, 0, 0, 0));
  // More than 16 taps take another path.
  Numbers expected(25);
  expected[7] = 1;
  std::string x = "x = float(reshape(arange(25) >= 7, [1, 1, 5, 5]))";
  EXPECT_EQ(compute("grad(sum(max_pool2d(x, 5)), x)", x), expected);
  EXPECT_THAT(compute("max_pool2d(3 * x, 5)", x), ElementsAre(3));
}

TEST(Pooling, KeepsNaN) {
  for (const char *values : {"[[-1, 1], [4, 9.0]]", "[[1, 4], [9, -1.0]]"})
    EXPECT_THAT(compute(fmt::format("max_pool2d(sqrt(tensor([[{}]])), 2)", values)),
                ElementsAre(testing::IsNan()));
}

TEST(Convolution, HasTheRightSlopes) {
  for (const char *expression :
       {"convolve(x, wave([4, 1, 2, 3], 3), stride=2, padding=1, groups=2)",
        "convolve(wave([3, 2, 6, 7], 3), x, dilation=2, padding=1)", "avg_pool2d(x, 3, 2, 1)",
        "upsample(x, [2, 3])"})
    expectRightSlope(expression, "[2, 2, 4, 4]");
}

TEST(Convolution, ExplainsMistakes) {
  const std::pair<std::string, std::string> cases[] = {
      {"conv2d(3, 8, 3)(ones([2, 1, 5, 5]))",
       "`conv2d(3, 8)` takes inputs of shape [batch, 3, height, width], but got f32[2, 1, 5, 5]"},
      {"conv1d(3, 8, 3)(ones([2, 3]))", "[batch, 3, length], but got f32[2, 3]"},
      {"conv2d(1, 1, 7)(ones([1, 1, 5, 5]))", "a kernel of [7, 7] does not fit in f32[1, 1, 5, 5]"},
      {"conv2d(3, 8, 3, groups=2)", "cannot divide 3 channels into 2 groups"},
      {"conv2d(1, 1, [3])", "`kernel` takes a number or a list of 2"},
      {"conv2d(1, 1, 1, stride=0)(ones([1, 1, 5, 5]))", "`stride` must be a whole number"},
      {"conv2d(1, 1, 1, 2, \"same\")(ones([1, 1, 5, 5]))", "needs a stride of 1"},
      {"conv_transpose2d(1, 1, 1, padding=1)(ones([1, 1, 2, 2]))", "leaves nothing"},
      {"max_pool2d(ones([4, 4]), 2)", "[batch, channels, height, width], but got f32[4, 4]"},
      {"max_pool2d(ones([1, 1, 4, 4]), 2, padding=2)", "more than half"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(errorIn(expression), HasSubstr(expected));
}

} // namespace
} // namespace voltaic::frontend::test
