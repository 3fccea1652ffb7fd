// Regions, and the rewrites around them, give the interpreter's bits on a GPU. A test also checks
// that it gets the plan which it is meant for.
#include "test/compiler/support/Dice.h"
#include "test/compiler/target/cuda/PlannedKernels.h"

#include <gmock/gmock.h>

namespace voltaic::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

using GpuRegions = PlannedKernels;

/// Both passes of attention.
struct Attention {
  int64_t heads, queries, keys, size;
  /// A query sees the keys that lie from `lowest` to `highest` places after it.
  int64_t lowest = -100'000, highest = 100'000;
  /// What the queries and the keys are multiplied by, and what the last value is.
  std::string scale = "1.0", lastValue = "0.5";

  int64_t scoreBytes() const { return 4 * heads * queries * keys; }

  std::string source() const {
    return withPorts(fmt::format(
        R"(
      !qs = tensor<{0}x{1}x{3}xf32>
      !ks = tensor<{0}x{2}x{3}xf32>
      !q = tensor<{1}x{3}xf32>
      !k = tensor<{2}x{3}xf32>
      !places = tensor<{0}x{2}x{3}xi32>
      !s = tensor<{1}x{2}xf32>
      !i = tensor<{1}x{2}xi32>
      !r = tensor<{1}xf32>
      func.func @train(%q0: !qs IN, %k0: !ks IN, %v0: !ks IN, %seed: !qs IN)
          -> (!qs OUT, !qs OUT, !ks OUT, !ks OUT) {{
        %qScale = vt.constant dense<{6}> : !qs
        %kScale = vt.constant dense<{6}> : !ks
        %qs = vt.mul %q0, %qScale : !qs
        %ks = vt.mul %k0, %kScale : !ks
        %place = vt.iota axis 1 : !places
        %end = vt.constant dense<{8}> : !places
        %isLast = vt.eq %place, %end : !places
        %last = vt.constant dense<{7}> : !ks
        %vs = vt.select %isLast, %last, %v0 : !ks
        %mixed = vt.scan {0} from() over(%qs, %ks, %vs) with() : (!qs, !ks, !ks) -> !qs {{
        ^bb0(%q: !q, %k: !k, %v: !k):
          %products = vt.contract %q [0, 2], %k [1, 2] : !q, !k to !s
          %row = vt.iota axis 0 : !i
          %column = vt.iota axis 1 : !i
          %distance = vt.sub %column, %row : !i
          %lowest = vt.constant dense<{4}> : !i
          %highest = vt.constant dense<{5}> : !i
          %above = vt.le %lowest, %distance : !i
          %below = vt.le %distance, %highest : !i
          %hidden = vt.constant dense<0xFF800000> : !s
          %half = vt.select %above, %products, %hidden : !s
          %scores = vt.select %below, %half, %hidden : !s
          %greatest = vt.reduce max %scores [1] : !s to !r
          %peak = vt.stop_gradient %greatest : !r
          %peaks = vt.broadcast %peak [0] : !r to !s
          %lowered = vt.sub %scores, %peaks : !s
          %scaled = vt.exp %lowered : !s
          %total = vt.reduce sum_lanes %scaled [1] : !s to !r
          %one = vt.constant dense<1.0> : !r
          %inverse = vt.div %one, %total : !r
          %inverses = vt.broadcast %inverse [0] : !r to !s
          %shares = vt.mul %scaled, %inverses : !s
          %y = vt.contract %shares [0, 2], %v [2, 1] : !s, !k to !q
          vt.next %y : !q
        }}
        %d:3 = vt.grad %mixed seed %seed wrt(%qs, %ks, %vs) : !qs, (!qs, !ks, !ks)
        return %mixed, %d#0, %d#1, %d#2 : !qs, !qs, !ks, !ks
      }})",
        heads, queries, keys, size, lowest, highest, scale, lastValue, keys - 1));
  }
};

TEST_F(GpuRegions, ScoresStayOutOfDeviceMemoryAtAnyContext) {
  for (int architecture : {89, 90})
    for (int64_t context : {197, 1024, 50'000}) {
      const Attention attention{2, context, context, 4};
      EXPECT_LT(planOf(attention.source(), cuda::GpuTarget::typicalOf(architecture)).arena_bytes,
                attention.scoreBytes() / 4)
          << context;
    }
}

TEST_F(GpuRegions, LongRowsAndColumnsComeInStrips) {
  for (const Attention &attention : {Attention{2, 21, 555, 4}, Attention{1, 520, 18, 5}}) {
    EXPECT_THAT(planOf(attention.source()).ptx, HasSubstr("is_last"));
    EXPECT_TRUE(checkOnTinyGpu(attention.source()));
  }
}

TEST_F(GpuRegions, ABandSkipsWhatAMaskHides) {
  const Attention causal{1, 131, 131, 4, -100'000, 0};
  EXPECT_THAT(planOf(causal.source()).ptx, HasSubstr("visible_columns<131, 32"));
  EXPECT_TRUE(checkOnTinyGpu(causal.source()));
  const Attention sliding{1, 130, 340, 4, 190, 215};
  EXPECT_THAT(planOf(sliding.source()).ptx, HasSubstr("visible_columns<340, 256"));
  EXPECT_TRUE(checkOnTinyGpu(sliding.source()));
}

TEST_F(GpuRegions, GuardsLiftTheBand) {
  // A hidden infinity makes every output NaN. Huge scores raise the guards within a block.
  EXPECT_TRUE(checkOnTinyGpu(Attention{1, 128, 128, 4, -100'000, 0, "1.0", "0x7F800000"}.source()));
  EXPECT_TRUE(checkOnTinyGpu(Attention{1, 128, 128, 4, -100'000, 0, "1.0e7"}.source()));
}

TEST_F(GpuRegions, RandomAttention) {
  for (uint64_t seed : llvm::seq(seedsToTry(3))) {
    Dice dice(seed);
    Attention attention{dice.pick({1, 2, 3}), dice.pick({1, 3, 8, 35, 66}),
                        dice.pick({2, 7, 32, 70, 258, 512}), dice.pick({1, 3, 8, 12})};
    if (dice.oneIn(2))
      std::swap(attention.queries, attention.keys);
    attention.highest = dice.pick({0, 5, 100'000});
    EXPECT_TRUE(checkOnTinyGpu(attention.source())) << "seed " << seed;
  }
}

/// The gradients of an output layer whose loss depends on the place of each row.
std::string outputLayer(int64_t batch, int64_t time) {
  return withPorts(fmt::format(R"(
    !x = tensor<{0}x{1}x4xf32>
    !w = tensor<44x4xf32>
    !b = tensor<44xf32>
    !y = tensor<{0}x{1}x44xf32>
    !i = tensor<{0}x{1}x44xi32>
    !r = tensor<{0}x{1}xf32>
    func.func @train(%x: !x IN, %w: !w IN, %live: tensor<i32> IN) -> (!x OUT, !w OUT, !b OUT, !r OUT) {{
      %logits = vt.contract %x [0, 1, 3], %w [2, 3] : !x, !w to !y
      %total = vt.reduce sum_lanes %logits [2] : !y to !r
      %totals = vt.broadcast %total [0, 1] : !r to !y
      %rows = vt.iota axis 0 : !i
      %steps = vt.iota axis 1 : !i
      %places = vt.sub %rows, %steps : !i
      %weights = vt.convert %places : !i to !y
      %dy = vt.fma %logits, %totals, %weights : !y
      %dx = vt.contract %dy [0, 1, 3], %w [3, 2] : !y, !w to !x
      %sums = vt.contract %dy [2, 3, 0], %x [2, 3, 1] live %live : !y, !x to !w
      %dw = vt.add %sums, %w : !w
      %db = vt.reduce sum_chains %dy [0, 1] live %live : !y to !b
      return %dx, %dw, %db, %total : !x, !w, !b, !r
    }})",
                               batch, time));
}

TEST_F(GpuRegions, LogitsExistAPieceAtATime) {
  for (auto [batch, time] : {std::pair(35, 32), std::pair(2, 512)}) {
    std::string source = outputLayer(batch, time);
    EXPECT_THAT(planOf(source).ptx, HasSubstr("kStartsTotal"));
    EXPECT_THAT(planOf(source).ptx, HasSubstr("const int piece0"));
    for (int live : {batch, batch / 2})
      EXPECT_TRUE(checkOnTinyGpu(source, live)) << batch << " " << live;
  }
}

TEST_F(GpuRegions, PiecesOfLogitsMayEndInsideAChain) {
  // Pieces of several rows that are shorter than a chain, and pieces of one row that are longer.
  for (auto [batch, time] : {std::pair(13, 37), std::pair(2, 777)}) {
    std::string source = outputLayer(batch, time);
    const schema::GpuCodeT code = planOf(source);
    EXPECT_THAT(code.ptx, HasSubstr("open_chain<true, true>"));
    EXPECT_LT(largestTensorOf(code), batch * time * 44 / 2);
    for (int live : {batch, batch / 2})
      EXPECT_TRUE(checkOnTinyGpu(source, live)) << batch << " " << live;
  }
}

TEST_F(GpuRegions, LogitsOfAChunkExistAPieceAtATime) {
  // The second chunk of the first begins a chain, and those of the other begin inside one.
  for (auto [batch, time, rows] : {std::tuple(4, 512, 2), std::tuple(8, 411, 3)}) {
    rowsInChunk = rows;
    std::string source = outputLayer(batch, time);
    const schema::GpuCodeT code = planOf(source);
    EXPECT_THAT(code.ptx, HasSubstr("const int piece0"));
    EXPECT_LT(largestTensorOf(code), rows * time * 44 / 2);
    for (int live : {batch, batch / 2 + 1})
      EXPECT_TRUE(checkOnTinyGpu(source, live)) << batch << " " << live;
  }
}

TEST_F(GpuRegions, ACarriedValueOutlivesThePiecesThatReadIt) {
  // Each iteration of the inner scan reads all of `h`, and writes one row of the next.
  std::string source = withPorts(R"(
    !h = tensor<3x8x16xf32>
    !row = tensor<8x16xf32>
    !xs = tensor<3x40x3xf32>
    !x = tensor<40x3xf32>
    !wide = tensor<40x8x16xf32>
    func.func @infer(%h0: !h IN, %outer: !xs IN) -> (!h OUT) {
      %last = vt.scan 2 from(%h0) over() with(%outer) : (!h, !xs) -> !h {
      ^bb0(%h: !h, %xs: !xs):
        %next = vt.scan 3 from() over(%xs) with(%h) : (!xs, !h) -> !h {
        ^bb0(%x: !x, %all: !h):
          %wide = vt.contract %x [0, 3], %all [3, 1, 2] : !x, !h to !wide
          %row = vt.reduce max %wide [0] : !wide to !row
          vt.next %row : !row
        }
        vt.next %next : !h
      }
      return %last : !h
    })");
  EXPECT_TRUE(checkOnTinyGpu(source));
}

TEST_F(GpuRegions, LargeKernelsFollowTheCache) {
  std::string source = withPorts(R"(
    !a = tensor<140x60xf32>
    !b = tensor<60x530xf32>
    !c = tensor<140x530xf32>
    !t = tensor<530x140xf32>
    func.func @infer(%a: !a IN, %b: !b IN, %x: !t IN) -> (!c OUT, !t OUT) {
      %c = vt.contract %a [0, 2], %b [2, 1] : !a, !b to !c
      %y = vt.neg %x : !t
      return %c, %y : !c, !t
    })");
  // The product goes down its rows first, and the map after it begins at its end.
  EXPECT_THAT(planOf(source).ptx, HasSubstr("rows{rem(quot(int(blockIdx.x), 1), "));
  EXPECT_THAT(planOf(source).ptx, HasSubstr(" - int(blockIdx.x))"));
  EXPECT_TRUE(checkOnTinyGpu(source));
}

TEST_F(GpuRegions, ARecurrentStepLaunchesNoCopies) {
  for (int length : {5, 6}) {
    std::string source = withPorts(fmt::format(R"(
      !h = tensor<6x8xf32>
      !hs = tensor<{0}x6x8xf32>
      !w = tensor<8x8xf32>
      func.func @infer(%h0: !h IN, %g0: !h IN, %xs: !hs IN, %w: !w IN)
          -> (!h OUT, !h OUT, !hs OUT, !hs OUT) {{
        %all:4 = vt.scan {0} {1} from(%h0, %g0) over(%xs) with(%w)
            : (!h, !h, !hs, !w) -> (!h, !h, !hs, !hs) {{
        ^bb0(%h: !h, %g: !h, %x: !h, %weight: !w):
          %recalled = vt.contract %h [0, 2], %weight [2, 1] : !h, !w to !h
          %next = vt.fma %g, %x, %recalled : !h
          vt.next %next, %h, %next, %g : !h, !h, !h, !h
        }}
        return %all#0, %all#1, %all#2, %all#3 : !h, !h, !hs, !hs
      }})",
                                               length, length == 5 ? "reverse" : ""));
    schema::GpuCodeT code = planOf(source);
    const auto &commands = code.entries.front()->commands;
    auto loop = llvm::find_if(commands, [](const auto &one) { return one->iterations > 0; });
    ASSERT_NE(loop, commands.end());
    // The carried values alternate between two buffers, and each iteration is one launch.
    EXPECT_EQ((*loop)->iterations, length / 2);
    ASSERT_EQ((*loop)->body.size(), 2);
    EXPECT_THAT((*loop)->body.front()->kernel, HasSubstr("contract_6x8x8"));
    EXPECT_TRUE(checkOnTinyGpu(source));
  }
}

TEST_F(GpuRegions, ProductsReadHeadsAndConcatenationsInPlace) {
  for (int size : {8, 5}) {
    std::string source = withPorts(fmt::format(R"(
      !heads = tensor<3x20x{0}xf32>
      !turned = tensor<20x3x{0}xf32>
      !half = tensor<20x{1}xf32>
      !all = tensor<20x{2}xf32>
      !w = tensor<{2}x12xf32>
      !y = tensor<20x12xf32>
      func.func @infer(%a: !heads IN, %b: !half IN, %w: !w IN, %x: !y IN) -> (!y OUT, !w OUT) {{
        %turned = vt.transpose %a [1, 0, 2] : !heads to !turned
        %merged = vt.reshape %turned : !turned to !half
        %left = vt.window %merged at affine_map<(i, j) -> (i, j)> : !half to !all
        %right = vt.window %b at affine_map<(i, j) -> (i, j - {1})> : !half to !all
        %both = vt.add %left, %right : !all
        %y = vt.contract %both [0, 2], %w [2, 1] : !all, !w to !y
        %dw = vt.contract %both [2, 0], %x [2, 1] : !all, !y to !w
        return %y, %dw : !y, !w
      }})",
                                               size, 3 * size, 6 * size));
    schema::GpuCodeT code = planOf(source);
    EXPECT_EQ(code.arena_bytes, 0);
    EXPECT_THAT(code.ptx, Not(HasSubstr("map_")));
    EXPECT_TRUE(checkOnTinyGpu(source));
  }
}

TEST_F(GpuRegions, ABlockSharesEachLongRowOfASoftmax) {
  for (int64_t columns : {16384, 20011}) {
    const std::string source = withPorts(fmt::format(R"(
        !x = tensor<3x{}xf32>
        !r = tensor<3xf32>
        func.func @train(%x: !x IN) -> (!r OUT) {{
          %peak = vt.reduce max %x [1] : !x to !r
          %peaks = vt.broadcast %peak [0] : !r to !x
          %lowered = vt.sub %x, %peaks : !x
          %total = vt.reduce sum_lanes %lowered [1] : !x to !r
          return %total : !r
        }})",
                                                     columns));
    EXPECT_THAT(planOf(source).ptx,
                ::testing::AllOf(HasSubstr("fused2_"), HasSubstr("reduce_long_rows<Max"),
                                 HasSubstr("reduce_long_rows<Sum")));
    EXPECT_TRUE(check(source));
  }
}

} // namespace
} // namespace voltaic::testing
