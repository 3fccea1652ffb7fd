// Chunks and rematerialization keep the bits of the whole. Built once for the CPU and once for the
// GPU.
#include "compiler/autograd/Passes.h"
#include "compiler/ir/Entries.h"
#include "compiler/schedule/Passes.h"
#include "compiler/tiling/Passes.h"
#include "compiler/transforms/Passes.h"
#include "test/compiler/support/Kernels.h"

using namespace mlir;

namespace voltaic::testing {
namespace {

using reference::Tensor;

func::FuncOp entryOf(ModuleOp module) { return *module.getOps<func::FuncOp>().begin(); }

/// Each kind of sum over the batch, with `pixels` terms in a row, or with one.
std::string sumsOverBatch(int rows, int pixels, int width, std::string_view precision = "") {
  return fmt::format(R"(
    !x = tensor<{0}x{1}x{2}xf32>
    !patches = tensor<{0}x{1}x3x{2}xf32>
    !ids = tensor<{0}x{1}xi32>
    !row = tensor<{0}x{2}xf32>
    !square = tensor<{2}x{2}xf32>
    !taps = tensor<3x{2}x{2}xf32>
    !line = tensor<{2}xf32>
    !table = tensor<5x{2}xf32>
    func.func @train(%x: !x {{vt.port = #vt.port<input>}}, %ids: !ids {{vt.port = #vt.port<input>}},
                     %live: tensor<i32> {{vt.port = #vt.port<input>}})
        -> (!square {{vt.port = #vt.port<prediction>}}, !square {{vt.port = #vt.port<prediction>}}, !taps {{vt.port = #vt.port<prediction>}},
            !line {{vt.port = #vt.port<prediction>}}, !table {{vt.port = #vt.port<prediction>}}) {{
      %a = vt.abs %x : !x
      %b = vt.neg %x : !x
      %row = vt.reduce sum_chains %b [1] : !x to !row
      %dense = vt.contract %row [2, 0], %row [2, 1] {3} live %live : !row, !row to !square
      %tokens = vt.contract %a [2, 3, 0], %b [2, 3, 1] {3} live %live : !x, !x to !square
      %patches = vt.window %a at affine_map<(n, o, k, c) -> (n, o + k - 1, c)> : !x to !patches
      %taps = vt.contract %patches [3, 4, 0, 1], %b [3, 4, 2] live %live : !patches, !x to !taps
      %bias = vt.reduce sum_chains %b [0, 1] live %live : !x to !line
      %table = vt.scatter_add %b, %ids shared 0 live %live : !x, !ids to !table
      return %dense, %tokens, %taps, %bias, %table : !square, !square, !taps, !line, !table
    }})",
                     rows, pixels, width, precision);
}

TEST_F(Kernels, SumsCarryTheirChainsFromChunkToChunk) {
  struct Case {
    int rows, pixels, width, chunk, live;
  };
  // Chunks that end with a chain, that divide one, that are shorter, and that are much longer.
  for (auto [rows, pixels, width, chunk, live] : {Case{520, 2, 9, 256, 515},
                                                  {300, 4, 33, 32, 300},
                                                  {290, 3, 17, 37, 259},
                                                  {70, 49, 7, 29, 60}}) {
    auto inChunks = [size = chunk](ModuleOp module) {
      tiling::chunkBatch(entryOf(module), size);
      int parts = 0;
      module.walk([&](Operation *op) { parts += op->hasAttr(vt::kPartAttr) ? 1 : 0; });
      EXPECT_GE(parts, 4);
    };
    EXPECT_TRUE(check(sumsOverBatch(rows, pixels, width), live, inChunks)) << "chunks of " << chunk;
  }
}

TEST_F(Kernels, Int8ProductsCarryTheirBlocksFromChunkToChunk) {
  // With 3 terms in a row, chunks are shorter than a block, or longer.
  for (int chunk : {37, 100})
    EXPECT_TRUE(check(sumsOverBatch(600, 3, 17, "int8 rhs"), 555,
                      [&](ModuleOp module) { tiling::chunkBatch(entryOf(module), chunk); }))
        << "chunks of " << chunk;
}

/// A random graph that has been differentiated and optimized, as tiling expects.
RandomGraph optimizedGraph(MLIRContext &context, uint64_t seed, bool int8) {
  RandomGraph graph = makeRandomGraph(
      context, seed, {.draws = 6, .gradient = true, .state = true, .indexing = true, .int8 = int8});
  PassManager passes(&context);
  vt::addDifferentiationPasses(passes);
  vt::addOptimizationPasses(passes);
  EXPECT_TRUE(succeeded(passes.run(*graph.module)));
  return graph;
}

/// Whatever a graph does with an axis, its results can be computed a few at a time.
TEST_F(Kernels, RandomGraphsInChunks) {
  int chunked = 0;
  for (uint64_t seed : llvm::seq(seedsToTry(20))) {
    RandomGraph graph = optimizedGraph(*context, seed, /*int8=*/seed % 20 >= 16);
    func::FuncOp entry = graph.function;
    int64_t rows = 0;
    for (auto [index, type] : llvm::enumerate(entry.getResultTypes()))
      if (ArrayRef<int64_t> shape = cast<ShapedType>(type).getShape();
          !shape.empty() && !entry.getResultAttr(index, vt::kStateAttr))
        rows = std::max(rows, shape.front());
    if (rows < 2)
      continue;
    Builder builder(entry);
    Type batch = RankedTensorType::get(rows, builder.getF32Type());
    ASSERT_TRUE(succeeded(entry.insertArgument(
        0, batch, vt::portAttributes(builder.getContext(), schema::Role::Input), entry.getLoc())));
    graph.arguments.insert(graph.arguments.begin(), Tensor::zeros(batch));
    std::vector<Tensor> expected = interpret(*graph.module, graph.arguments);
    tiling::chunkBatch(entry, 1 + static_cast<int64_t>(seed * 7) % (rows - 1));
    EXPECT_TRUE(deviceGivesBits(*graph.module, graph.arguments, expected, Coverage::Some))
        << "seed " << seed;
    ++chunked;
  }
  EXPECT_GE(chunked, 8);
}

TEST_F(Kernels, RandomGraphsRecomputed) {
  for (uint64_t seed : llvm::seq(seedsToTry(8))) {
    RandomGraph graph = optimizedGraph(*context, seed, /*int8=*/seed % 8 >= 6);
    graph.function->setDiscardableAttr(vt::kKeptPercentAttr,
                                       Builder(context.get()).getI64IntegerAttr(0));
    EXPECT_TRUE(deviceGivesBits(*graph.module, graph.arguments,
                                interpret(*graph.module, graph.arguments), Coverage::Some))
        << "seed " << seed;
  }
}

} // namespace
} // namespace voltaic::testing
