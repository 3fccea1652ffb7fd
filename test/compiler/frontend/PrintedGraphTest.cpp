// What `--emit graph` prints is the whole program: nothing that decides a plan rides on locations.
#include "compiler/pipeline/Compile.h"
#include "test/compiler/frontend/Harness.h"

#include <mlir/Parser/Parser.h>

namespace voltaic::frontend::test {
namespace {

// The mean makes the rows interact, so only chunks of the `vmap` can meet the budget.
constexpr const char *kVoters = R"(
model voters
    first = param(normal([24, 2, 500]))
    last = param(normal([24, 500, 3]) / 20)
    fn forward(x)
        fn vote(first, last)
            return tanh((x - mean(x, 0)) @ first) @ last
        return mean(vmap(vote)(first, last), 0)

dataset noise
    type synthetic
    shape 2
    num_classes 3
    batch 128
    rows 256

train voters on noise
    steps 2
)";

TEST(PrintedGraph, GivesTheSamePlanWithoutLocations) {
  const Evaluated script(kVoters);
  const auto context = pipeline::makeContext();
  auto parsed = mlir::parseSourceString<mlir::ModuleOp>(script.graphText(), context.get());
  ASSERT_TRUE(parsed);
  parsed->walk([&](mlir::Operation *op) { op->setLoc(mlir::UnknownLoc::get(context.get())); });

  schema::ProgramT program;
  program.memory = 26 << 20;
  auto planOf = [&](mlir::ModuleOp graph) {
    return llvm::cantFail(pipeline::printStage(graph, pipeline::Stage::Schedule, {}, program));
  };
  const std::string plan = planOf(*script.program().graph);
  EXPECT_THAT(plan, testing::HasSubstr("vt.scan"));
  EXPECT_THAT(plan, testing::HasSubstr("vt.interaction"));
  EXPECT_EQ(planOf(*parsed), plan);
}

} // namespace
} // namespace voltaic::frontend::test
