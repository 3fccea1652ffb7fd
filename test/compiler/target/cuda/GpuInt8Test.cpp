// Int8 products give the interpreter's bits on a GPU, in each plan that they can have there.
#include "test/compiler/target/cuda/PlannedKernels.h"

#include <gmock/gmock.h>

namespace voltaic::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

using GpuInt8 = PlannedKernels;

/// The three products of a dense layer, whose result is also its own gradient.
std::string int8Layer(int64_t batch, int64_t tokens, int64_t inputs, int64_t outputs) {
  return withPorts(fmt::format(R"(
      !x = tensor<{0}x{1}x{2}xf32>
      !w = tensor<{2}x{3}xf32>
      !y = tensor<{0}x{1}x{3}xf32>
      func.func @train(%x: !x IN, %w: !w IN, %live: tensor<i32> IN) -> (!x OUT, !w OUT) {{
        %y = vt.contract %x [0, 1, 3], %w [3, 2] int8 rhs : !x, !w to !y
        %dy = vt.mul %y, %y : !y
        %dx = vt.contract %dy [0, 1, 3], %w [2, 3] int8 rhs : !y, !w to !x
        %dw = vt.contract %x [2, 3, 0], %dy [2, 3, 1] int8 lhs live %live : !x, !y to !w
        %next = vt.sub %w, %dw : !w
        return %dx, %next : !x, !w
      }})",
                               batch, tokens, inputs, outputs));
}

TEST_F(GpuInt8, BlocksCrossRowsAndEndWithTheLiveOnes) {
  EXPECT_TRUE(checkOnTinyGpu(int8Layer(3, 197, 36, 21), /*live=*/2));
  EXPECT_TRUE(checkOnTinyGpu(int8Layer(2, 7, 300, 130), /*live=*/0));
}

TEST_F(GpuInt8, LargeLogitsComeInPiecesOfWholeBlocks) {
  // The pieces are parts of a row, and then several rows of which the last has fewer.
  for (auto [batch, tokens] : {std::pair(2, 512), std::pair(29, 32)}) {
    const std::string source = int8Layer(batch, tokens, 8, 72);
    EXPECT_LE(largestTensorOf(planOf(source)), batch * tokens * 72);
    EXPECT_THAT(planOf(source).ptx, HasSubstr("kStartsTotal"));
    EXPECT_TRUE(checkOnTinyGpu(source, batch - 1));
  }
  EXPECT_THAT(planOf(int8Layer(5, 197, 8, 72)).ptx, Not(HasSubstr("kStartsTotal")));
}

TEST_F(GpuInt8, FewResultsOfManyTermsAreSplit) {
  const std::string source = withPorts(R"(
      !x = tensor<13x400x20xf32>
      !w = tensor<20x20xf32>
      func.func @train(%x: !x IN, %y: !x IN, %w: !w IN, %live: tensor<i32> IN) -> (!w OUT) {
        %dw = vt.contract %x [2, 3, 0], %y [2, 3, 1] int8 lhs live %live : !x, !x to !w
        %next = vt.sub %w, %dw : !w
        return %next : !w
      })");
  EXPECT_THAT(planOf(source, cuda::GpuTarget::typicalOf(89)).ptx, HasSubstr("mma_chains_"));
  EXPECT_TRUE(check(source, /*live=*/11));
}

TEST_F(GpuInt8, BatchAxesLieAnywhereInEitherFactor) {
  EXPECT_TRUE(checkOnTinyGpu(withPorts(R"(
      !x = tensor<5x3x8x40xf32>
      !w = tensor<3x40x20xf32>
      !y = tensor<20x3x5x8xf32>
      func.func @train(%x: !x IN, %w: !w IN) -> (!y OUT, !w OUT) {
        %y = vt.contract %x [2, 1, 3, 4], %w [1, 4, 0] int8 rhs : !x, !w to !y
        %dw = vt.contract %x [4, 0, 3, 1], %y [2, 0, 4, 3] int8 lhs : !x, !y to !w
        return %y, %dw : !y, !w
      })")));
}

TEST_F(GpuInt8, AQuantizerReadsTheOverlappingPatchesOfAConvolution) {
  EXPECT_TRUE(checkOnTinyGpu(withPorts(R"(
      !x = tensor<3x32x9x11xf32>
      !patches = tensor<3x9x11x3x3x32xf32>
      !w = tensor<12x32x3x3xf32>
      !y = tensor<3x12x9x11xf32>
      func.func @train(%x: !x IN, %w: !w IN, %live: tensor<i32> IN) -> (!y OUT, !w OUT) {
        %patches = vt.window %x at affine_map<(n, y, x, i, j, c) -> (n, c, y + i - 1, x + j - 1)>
            : !x to !patches
        %y = vt.contract %patches [0, 2, 3, 4, 5, 6], %w [1, 6, 4, 5] int8 rhs : !patches, !w to !y
        %dw = vt.contract %patches [4, 5, 6, 2, 3, 1], %y [4, 0, 5, 6] int8 lhs live %live
            : !patches, !y to !w
        return %y, %dw : !y, !w
      })"),
                             /*live=*/2));
}

TEST_F(GpuInt8, AQuantizerDoesNotOverwriteTheCarryThatItReads) {
  const std::string source = withPorts(R"(
      !h = tensor<40x40xf32>
      !hs = tensor<3x40x40xf32>
      func.func @train(%first: !h IN, %items: !hs IN, %w: !h IN) -> (!h OUT, !hs OUT, !hs OUT) {
        %last, %ys, %zs = vt.scan 3 from(%first) over(%items) with(%w) : (!h, !hs, !h) -> (!h, !hs, !hs) {
        ^bb0(%h: !h, %item: !h, %own: !h):
          %next = vt.add %h, %item : !h
          %y = vt.contract %next [0, 2], %own [2, 1] int8 rhs : !h, !h to !h
          %z = vt.contract %next [2, 0], %own [2, 1] int8 rhs : !h, !h to !h
          vt.next %next, %y, %z : !h, !h, !h
        }
        return %last, %ys, %zs : !h, !hs, !hs
      })");
  EXPECT_TRUE(check(source));
}

TEST_F(GpuInt8, AScanWithoutACarryBecomesABatchOfProducts) {
  EXPECT_TRUE(check(withPorts(R"(
      !x = tensor<24x40xf32>
      !xs = tensor<3x24x40xf32>
      !s = tensor<24x24xf32>
      func.func @train(%qs: !xs IN, %ks: !xs IN) -> (!xs OUT) {
        %ys = vt.scan 3 from() over(%qs, %ks) with() : (!xs, !xs) -> !xs {
        ^bb0(%q: !x, %k: !x):
          %s = vt.contract %q [0, 2], %k [1, 2] int8 rhs : !x, !x to !s
          %y = vt.contract %s [0, 2], %k [2, 1] : !s, !x to !x
          vt.next %y : !x
        }
        return %ys : !xs
      })")));
}

} // namespace
} // namespace voltaic::testing
