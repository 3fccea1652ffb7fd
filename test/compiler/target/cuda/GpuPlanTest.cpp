// Each way in which the GPU's planner distributes work gives the interpreter's bits. A test also
// checks that it gets the plan which it is meant for.
#include "compiler/pipeline/Compile.h"
#include "compiler/target/cpu/Machine.h"
#include "test/compiler/support/Dice.h"
#include "test/compiler/support/Kernels.h"
#include "test/compiler/support/OnGpu.h"

#include <gmock/gmock.h>
#include <llvm/ADT/StringExtras.h>

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

namespace voltaic::testing {
namespace {

class GpuPlans : public Kernels {
protected:
  /// The stand-in's PTX is the CUDA C++.
  schema::GpuCodeT codeOf(const std::string &source,
                          const cuda::GpuTarget &gpu = cuda::GpuTarget::typicalOf(89)) {
    auto module = mlir::parseSourceString<mlir::ModuleOp>(source, context.get());
    auto targets = llvm::cantFail(cpu::selectTargets("native"));
    return std::move(
        *llvm::cantFail(pipeline::compileVariants(*module, {}, targets, gpu)).manifest.gpu);
  }
};

const auto &commandsOf(const schema::GpuCodeT &code) { return code.entries.front()->commands; }

std::string gradientOfWeight(int rows, int outputs, int inputs) {
  return fmt::format(R"(
    !dy = tensor<{0}x{1}xf32>
    !x = tensor<{0}x{2}xf32>
    !w = tensor<{1}x{2}xf32>
    func.func @train(%dy: !dy {{vt.port = #vt.port<input>}}, %x: !x {{vt.port = #vt.port<input>}},
                     %live: tensor<i32> {{vt.port = #vt.port<input>}}) -> (!w {{vt.port = #vt.port<prediction>}}) {{
      %dw = vt.contract %dy [2, 0], %x [2, 1] live %live : !dy, !x to !w
      %size = vt.abs %dw : !w
      return %size : !w
    }})",
                     rows, outputs, inputs);
}

TEST_F(GpuPlans, SplitKWithinABlockGivesEachSliceAChain) {
  std::string source = gradientOfWeight(700, 20, 36);
  EXPECT_THAT(codeOf(source).ptx, ContainsRegex("Shape = Tile<[0-9, ]+, 3>"));
  for (int live : {700, 300, 0})
    EXPECT_TRUE(check(source, live)) << live;
}

TEST_F(GpuPlans, StoredChainsAreAddedInOneRunEvenPast256OfThem) {
  std::string source = gradientOfWeight(258 * 256 + 7, 4, 5);
  EXPECT_THAT(codeOf(source).ptx, HasSubstr("add_chains_4x5x259"));
  for (int live : {258 * 256 + 7, 1000})
    EXPECT_TRUE(check(source, live)) << live;
}

TEST_F(GpuPlans, TheLargestTilesOptInToMoreSharedMemory) {
  std::string source = gradientOfWeight(270, 252, 250);
  schema::GpuCodeT code = codeOf(source, tinyGpu());
  EXPECT_THAT(code.ptx, HasSubstr("Shape = Tile<8, 8,"));
  EXPECT_GT(commandsOf(code).front()->shared_bytes, 48 * 1024);
  EXPECT_TRUE(check(source, 270));
}

/// Either factor may be transposed, and the rows of the product may be normalised and used again.
std::string randomProduct(Dice &dice) {
  int64_t batch = dice.pick({1, 1, 3});
  int64_t rows = dice.pick({4, 7, 16, 36, 50, 68});
  int64_t columns = dice.pick({4, 10, 32, 65, 140});
  int64_t terms = dice.pick({1, 5, 8, 36, 64, 257, 520});
  bool termsFirst = dice.oneIn(2);
  bool columnsFirst = dice.oneIn(2);
  return fmt::format(
      R"(
    !a = tensor<{batch}x{a}xf32>
    !b = tensor<{batch}x{b}xf32>
    !c = tensor<{batch}x{rows}x{columns}xf32>
    !r = tensor<{batch}x{rows}xf32>
    !d = tensor<{batch}x{rows}x{terms}xf32>
    func.func @infer(%a: !a {{vt.port = #vt.port<input>}}, %b: !b {{vt.port = #vt.port<input>}})
        -> (!{result} {{vt.port = #vt.port<prediction>}}) {{
      %c = vt.contract %a [0, {aLoops}], %b [0, {bLoops}] : !a, !b to !c
      %r = vt.reduce {reduction} %c [2] : !c to !r
      %wide = vt.broadcast %r [0, 1] : !r to !c
      %shares = vt.div %c, %wide : !c
      %d = vt.contract %shares [0, 1, 3], %b [0, {again}] : !c, !b to !d
      return %{result} : !{result}
    }})",
      fmt::arg("batch", batch), fmt::arg("rows", rows), fmt::arg("columns", columns),
      fmt::arg("terms", terms),
      fmt::arg("a", fmt::format(fmt::runtime(termsFirst ? "{1}x{0}" : "{0}x{1}"), rows, terms)),
      fmt::arg("b",
               fmt::format(fmt::runtime(columnsFirst ? "{1}x{0}" : "{0}x{1}"), terms, columns)),
      fmt::arg("aLoops", termsFirst ? "3, 1" : "1, 3"),
      fmt::arg("bLoops", columnsFirst ? "2, 3" : "3, 2"),
      fmt::arg("again", columnsFirst ? "3, 2" : "2, 3"),
      fmt::arg("reduction", dice.pick({"sum_lanes", "sum_chains", "max"})),
      fmt::arg("result", dice.oneIn(3) ? "c" : "d"));
}

TEST_F(GpuPlans, RandomProducts) {
  const char *wanted = std::getenv("VOLTAIC_TEST_SEEDS");
  for (uint64_t seed : llvm::seq<uint64_t>(wanted ? std::stoull(wanted) : 24)) {
    Dice dice(seed);
    EXPECT_TRUE(check(randomProduct(dice))) << "seed " << seed;
  }
}

TEST_F(GpuPlans, AttentionIsOneKernelWithItsScoresInSharedMemory) {
  std::string source = R"(
    !heads = tensor<6x42x12xf32>
    !x = tensor<42x12xf32>
    !s = tensor<42x42xf32>
    !r = tensor<42xf32>
    func.func @infer(%qs: !heads {vt.port = #vt.port<input>}, %ks: !heads {vt.port = #vt.port<input>},
                     %vs: !heads {vt.port = #vt.port<input>}) -> (!heads {vt.port = #vt.port<prediction>}) {
      %mixed = vt.scan 6 from() over(%qs, %ks, %vs) with() : (!heads, !heads, !heads) -> !heads {
      ^bb0(%q: !x, %k: !x, %v: !x):
        %scores = vt.contract %q [0, 2], %k [1, 2] : !x, !x to !s
        %peak = vt.reduce max %scores [1] : !s to !r
        %peaks = vt.broadcast %peak [0] : !r to !s
        %lowered = vt.sub %scores, %peaks : !s
        %scaled = vt.exp %lowered : !s
        %total = vt.reduce sum_lanes %scaled [1] : !s to !r
        %totals = vt.broadcast %total [0] : !r to !s
        %shares = vt.div %scaled, %totals : !s
        %y = vt.contract %shares [0, 2], %v [2, 1] : !s, !x to !x
        vt.next %y : !x
      }
      return %mixed : !heads
    })";
  schema::GpuCodeT code = codeOf(source);
  ASSERT_EQ(commandsOf(code).size(), 1);
  EXPECT_GT(commandsOf(code).front()->blocks, 6);
  EXPECT_EQ(code.arena_bytes, 0);
  EXPECT_TRUE(check(source));
}

TEST_F(GpuPlans, IterationsWithLargeTemporariesRunSomeAtATime) {
  std::string source = R"(
    !xs = tensor<7x40x8xf32>
    !x = tensor<40x8xf32>
    !w = tensor<8x48xf32>
    !h = tensor<40x48xf32>
    func.func @infer(%xs: !xs {vt.port = #vt.port<input>}, %outer: !w {vt.port = #vt.port<input>})
        -> (!xs {vt.port = #vt.port<prediction>}) {
      %ys = vt.scan 7 from() over(%xs) with(%outer) : (!xs, !w) -> !xs {
      ^bb0(%x: !x, %w: !w):
        %h = vt.contract %x [0, 2], %w [2, 1] : !x, !w to !h
        %y = vt.contract %h [0, 2], %w [1, 2] : !h, !w to !x
        vt.next %y : !x
      }
      return %ys : !xs
    })";
  schema::GpuCodeT code = codeOf(source);
  EXPECT_EQ(commandsOf(code).front()->iterations, 0);
  // The tiny GPU takes two at a time, and then the last.
  schema::GpuCodeT inPieces = codeOf(source, tinyGpu());
  EXPECT_EQ(commandsOf(inPieces).front()->iterations, 3);
  EXPECT_TRUE(check(source));
}

TEST_F(GpuPlans, IterationsMayHaveTheirOwnIdsFlagsAndLiveRows) {
  std::string source = R"(
    !xs = tensor<8x300x8xf32>
    !x = tensor<300x8xf32>
    !table = tensor<5x8xf32>
    !w = tensor<8x8xf32>
    !ids = tensor<300xi32>
    func.func @infer(%xs: !xs {vt.port = #vt.port<input>}, %idss: tensor<8x300xi32> {vt.port = #vt.port<input>},
                     %lives: tensor<8xi32> {vt.port = #vt.port<input>}, %outer: !table {vt.port = #vt.port<input>})
        -> (tensor<8x5x8xf32> {vt.port = #vt.port<prediction>}, tensor<8x8x8xf32> {vt.port = #vt.port<prediction>},
            tensor<8xi1> {vt.port = #vt.port<prediction>}) {
      %all:3 = vt.scan 8 reverse from() over(%xs, %idss, %lives) with(%outer)
          : (!xs, tensor<8x300xi32>, tensor<8xi32>, !table)
          -> (tensor<8x5x8xf32>, tensor<8x8x8xf32>, tensor<8xi1>) {
      ^bb0(%x: !x, %ids: !ids, %live: tensor<i32>, %table: !table):
        %rows = vt.gather %table, %ids shared 0 : !table, !ids to !x
        %scaled = vt.mul %rows, %x : !x
        %sums = vt.scatter_add %scaled, %ids shared 0 : !x, !ids to !table
        %gram = vt.contract %x [2, 0], %rows [2, 1] live %live : !x, !x to !w
        %bound = vt.constant dense<1.0> : !w
        %large = vt.lt %bound, %gram : !w
        %any = vt.reduce any %large [0, 1] : tensor<8x8xi1> to tensor<i1>
        vt.next %sums, %gram, %any : !table, !w, tensor<i1>
      }
      return %all#0, %all#1, %all#2 : tensor<8x5x8xf32>, tensor<8x8x8xf32>, tensor<8xi1>
    })";
  const schema::GpuCodeT code = codeOf(source);
  for (const auto &command : commandsOf(code))
    EXPECT_EQ(command->iterations, 0);
  EXPECT_TRUE(check(source));
}

TEST_F(GpuPlans, IterationsWithARecurrenceShareItsLoop) {
  std::string source = R"(
    !xss = tensor<7x5x24x8xf32>
    !xs = tensor<5x24x8xf32>
    !hs = tensor<7x24x8xf32>
    !h = tensor<24x8xf32>
    !w = tensor<8x8xf32>
    func.func @infer(%xss: !xss {vt.port = #vt.port<input>}, %outer: !w {vt.port = #vt.port<input>})
        -> (!hs {vt.port = #vt.port<prediction>}, !xss {vt.port = #vt.port<prediction>}) {
      %all:2 = vt.scan 7 from() over(%xss) with(%outer) : (!xss, !w) -> (!hs, !xss) {
      ^bb0(%xs: !xs, %w: !w):
        %zeros = vt.constant dense<0.0> : !h
        %run:2 = vt.scan 5 reverse from(%zeros) over(%xs) with(%w) : (!h, !xs, !w) -> (!h, !xs) {
        ^bb0(%h: !h, %x: !h, %weight: !w):
          %recalled = vt.contract %h [0, 2], %weight [2, 1] : !h, !w to !h
          %next = vt.add %recalled, %x : !h
          vt.next %next, %next : !h, !h
        }
        %ys = vt.scan 5 from() over(%run#1) with(%run#0) : (!xs, !h) -> !xs {
        ^bb0(%state: !h, %last: !h):
          %y = vt.mul %state, %last : !h
          vt.next %y : !h
        }
        vt.next %run#0, %ys : !h, !xs
      }
      return %all#0, %all#1 : !hs, !xss
    })";
  auto loopsOf = [](const schema::GpuCodeT &code) {
    std::vector<int64_t> iterations;
    for (const auto &command : commandsOf(code))
      if (command->iterations > 0)
        iterations.push_back(command->iterations);
    return iterations;
  };
  // The recurrence takes two of its five steps at a time.
  const schema::GpuCodeT code = codeOf(source);
  EXPECT_THAT(loopsOf(code), ::testing::ElementsAre(2));
  EXPECT_THAT(code.ptx, HasSubstr("contract_7x24x8x8"));
  // The tiny GPU takes two blocks of four, of which the last iteration is padding.
  EXPECT_THAT(codeOf(source, tinyGpu()).ptx, HasSubstr("contract_4x24x8x8"));
  EXPECT_TRUE(check(source));
}

TEST_F(GpuPlans, AScatterAddsWideRowsOverSeveralChains) {
  for (int columns : {132, 33}) {
    std::string source = fmt::format(R"(
      !updates = tensor<150x4x{0}xf32>
      !table = tensor<5x{0}xf32>
      func.func @train(%updates: !updates {{vt.port = #vt.port<input>}},
                       %ids: tensor<150x4xi32> {{vt.port = #vt.port<input>}},
                       %live: tensor<i32> {{vt.port = #vt.port<input>}})
          -> (!table {{vt.port = #vt.port<prediction>}}) {{
        %sums = vt.scatter_add %updates, %ids shared 0 live %live
            : !updates, tensor<150x4xi32> to !table
        return %sums : !table
      }})",
                                     columns);
    EXPECT_THAT(codeOf(source).ptx,
                HasSubstr(columns == 132 ? "segment_sum<4, " : "segment_sum<1, "));
    EXPECT_TRUE(check(source, 141));
  }
}

TEST_F(GpuPlans, AMaximumOfFewResultsIsTakenInTwoSteps) {
  std::string source = R"(
    !x = tensor<90x3x100xf32>
    func.func @infer(%x: !x {vt.port = #vt.port<input>}) -> (tensor<3xf32> {vt.port = #vt.port<prediction>}) {
      %peaks = vt.reduce max %x [0, 2] : !x to tensor<3xf32>
      %y = vt.neg %peaks : tensor<3xf32>
      return %y : tensor<3xf32>
    })";
  EXPECT_THAT(codeOf(source).ptx, HasSubstr(" max_3x90_0("));
  EXPECT_TRUE(check(source));
}

TEST_F(GpuPlans, TensorsSharePointersIfTheyAreTooManyForTheParameters) {
  // One group reads the first weights, and writes all the others.
  constexpr int kRead = 58;
  constexpr int kWeights = 520;
  std::string states;
  std::string arguments = R"(%sum58: !x {vt.port = #vt.port<input>})";
  std::string sums;
  std::vector<std::string> results, returned;
  for (int index : llvm::seq(kWeights)) {
    states += fmt::format("vt.state weight \"w{}\" : !x\n", index);
    if (index < kRead) {
      arguments += fmt::format(R"(, %w{0}: !x {{vt.state = "w{0}"}})", index);
      continue;
    }
    sums += fmt::format("%sum{1} = vt.add %sum{0}, %w{2} : !x\n", index, index + 1, index % kRead);
    results.push_back(fmt::format(R"(!x {{vt.state = "w{}"}})", index));
    returned.push_back(fmt::format("%sum{}", index + 1));
  }
  std::string source =
      fmt::format(R"(
    !x = tensor<3xf32>
    {0}
    func.func @train({1}) -> ({2}) {{
      {3}
      return {4} : {5}
    }})",
                  states, arguments, llvm::join(results, ", "), sums, llvm::join(returned, ", "),
                  llvm::join(std::vector<std::string>(results.size(), "!x"), ", "));
  schema::GpuCodeT code = codeOf(source);
  EXPECT_EQ(commandsOf(code).front()->arguments.size(), 2);
  EXPECT_TRUE(check(source));
}

TEST_F(GpuPlans, ASumDownColumnsIsNotFusedWithTheRowsThatMakeThem) {
  std::string source = R"(
    !x = tensor<600x40xf32>
    func.func @infer(%x: !x {vt.port = #vt.port<input>}) -> (!x {vt.port = #vt.port<prediction>}) {
      %across = vt.reduce sum_lanes %x [1] : !x to tensor<600xf32>
      %rows = vt.broadcast %across [0] : tensor<600xf32> to !x
      %centred = vt.sub %x, %rows : !x
      %down = vt.reduce sum_chains %centred [0] : !x to tensor<40xf32>
      %columns = vt.broadcast %down [1] : tensor<40xf32> to !x
      %y = vt.sub %centred, %columns : !x
      return %y : !x
    })";
  schema::GpuCodeT code = codeOf(source);
  ASSERT_EQ(commandsOf(code).size(), 2);
  EXPECT_THAT(commandsOf(code)[0]->kernel, HasSubstr("sum_lanes_600x40"));
  EXPECT_THAT(commandsOf(code)[1]->kernel, HasSubstr("fused2_sum_chains_40x600"));
  EXPECT_TRUE(check(source));
}

} // namespace
} // namespace voltaic::testing
