// Generated kernels give the interpreter's bits. Built once for the CPU and once for the GPU.
#include "test/compiler/support/Kernels.h"

namespace voltaic::testing {
namespace {

TEST_F(Kernels, RandomGraphs) { checkRandomGraphs(60, {}); }
TEST_F(Kernels, RandomGraphsWithState) { checkRandomGraphs(30, {.state = true}); }
TEST_F(Kernels, RandomGradients) { checkRandomGraphs(30, {.gradient = true, .state = true}); }

TEST_F(Kernels, RandomIndexing) { checkRandomGraphs(60, {.draws = 6, .indexing = true}); }
TEST_F(Kernels, RandomIndexingGradients) {
  checkRandomGraphs(40, {.draws = 4, .gradient = true, .state = true, .indexing = true});
}

TEST_F(Kernels, RandomInt8Products) { checkRandomGraphs(12, {.draws = 8, .int8 = true}); }
TEST_F(Kernels, RandomInt8Gradients) {
  checkRandomGraphs(10,
                    {.draws = 4, .gradient = true, .state = true, .indexing = true, .int8 = true});
}

/// One step of gradient descent on a layer: all three forms of a matrix product, and an update in
/// place that must wait for the other readers of the weight.
std::string layerStep(int rows, int inputs, int outputs) {
  return fmt::format(R"(
    !x = tensor<{0}x{1}xf32>
    !w = tensor<{2}x{1}xf32>
    !y = tensor<{0}x{2}xf32>
    vt.state weight "w" : !w
    func.func @train(%w: !w {{vt.state = "w"}}, %x: !x {{vt.port = #vt.port<input>}},
                     %live: tensor<i32> {{vt.port = #vt.port<input>}})
        -> (!w {{vt.state = "w"}}, !x {{vt.port = #vt.port<prediction>}},
            tensor<{2}xf32> {{vt.port = #vt.port<prediction>}}) {{
      %y = vt.contract %x [0, 2], %w [1, 2] : !x, !w to !y
      %dy = vt.abs %y : !y
      %dw = vt.contract %dy [2, 0], %x [2, 1] live %live : !y, !x to !w
      %next = vt.sub %w, %dw : !w
      %dx = vt.contract %dy [0, 2], %w [2, 1] : !y, !w to !x
      %db = vt.reduce sum_chains %dy [0] live %live : !y to tensor<{2}xf32>
      return %next, %dx, %db : !w, !x, tensor<{2}xf32>
    }})",
                     rows, inputs, outputs);
}

TEST_F(Kernels, LayersThatSpanTilesBlocksAndChains) {
  const std::vector<std::array<int, 3>> shapes{{1, 1, 1},      {1, 300, 70},   {33, 257, 1},
                                               {64, 512, 96},  {65, 129, 513}, {97, 33, 17},
                                               {257, 100, 37}, {530, 65, 49},  {37, 780, 100}};
  for (auto [rows, inputs, outputs] : shapes)
    EXPECT_TRUE(check(layerStep(rows, inputs, outputs), rows));
}

TEST_F(Kernels, SumsStopAtTheLiveRows) {
  for (int live : {0, 1, 31, 256, 257, 299})
    EXPECT_TRUE(check(layerStep(300, 41, 19), live)) << live << " live rows";
}

TEST_F(Kernels, LongSumsWithFewResults) {
  for (int live : {0, 255, 1025, 2100})
    EXPECT_TRUE(check(layerStep(2100, 21, 7), live)) << live << " live rows";
}

TEST_F(Kernels, ReductionsAlongEitherAxis) {
  for (auto [rows, columns] : {std::pair(1, 1000), {3, 33}, {70, 10}, {129, 95}, {600, 257}})
    for (const char *kind : {"sum_lanes", "sum_chains", "max"})
      EXPECT_TRUE(check(fmt::format(R"(
        !x = tensor<{0}x{1}xf32>
        func.func @infer(%x: !x {{vt.port = #vt.port<input>}})
            -> (tensor<{0}xf32> {{vt.port = #vt.port<prediction>}},
                tensor<{1}xf32> {{vt.port = #vt.port<prediction>}}) {{
          %across = vt.reduce {2} %x [1] : !x to tensor<{0}xf32>
          %down = vt.reduce {2} %x [0] : !x to tensor<{1}xf32>
          return %across, %down : tensor<{0}xf32>, tensor<{1}xf32>
        }})",
                                    rows, columns, kind)));
}

} // namespace
} // namespace voltaic::testing
