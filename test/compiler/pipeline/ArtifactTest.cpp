// What holds for the shared object of every target, runnable here or not.
#include "runtime/exec/Artifact.h"
#include "compiler/pipeline/Compile.h"
#include "test/compiler/support/RandomGraph.h"

#include <gmock/gmock.h>

namespace voltaic::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::Not;

const RandomGraphOptions kTrainingStep{.gradient = true, .state = true, .indexing = true};

std::string compileSeed(uint64_t seed, const std::string &target) {
  auto context = pipeline::makeContext();
  RandomGraph graph = makeRandomGraph(*context, seed, kTrainingStep);
  auto compiled = pipeline::compile(*graph.module, {}, {target});
  if (!compiled)
    throw std::runtime_error(llvm::toString(compiled.takeError()));
  return compiled->sharedObject;
}

class EachTarget : public ::testing::TestWithParam<std::string> {};

TEST_P(EachTarget, CompilingTwiceGivesTheSameBytes) {
  for (uint64_t seed : llvm::seq(6))
    EXPECT_TRUE(compileSeed(seed, GetParam()) == compileSeed(seed, GetParam())) << "seed " << seed;
}

TEST_P(EachTarget, NothingLetsLlvmChangeARounding) {
  auto context = pipeline::makeContext();
  for (uint64_t seed : llvm::seq(6)) {
    RandomGraph graph = makeRandomGraph(*context, seed, kTrainingStep);
    std::string code =
        llvm::cantFail(pipeline::printStage(*graph.module, pipeline::Stage::Llvm, {GetParam()}));
    EXPECT_THAT(code, Not(ContainsRegex("fmuladd| (fast|contract|reassoc|arcp|afn|nsz|nnan) ")));
  }
}

TEST(Artifact, AFlippedBitIsFoundBeforeAnyCodeRuns) {
  const std::string whole = compileSeed(0, "native");
  EXPECT_NO_THROW(rt::Artifact::fromBytes(whole, "x.so"));
  for (size_t place = 0; place < whole.size() - std::strlen(VOLTAIC_CHECKSUM_MARK); place += 101) {
    std::string damaged = whole;
    damaged[place] = static_cast<char>(damaged[place] ^ 1 << place % 8);
    EXPECT_THAT([&] { rt::Artifact::fromBytes(damaged, "x.so"); },
                ::testing::ThrowsMessage<std::exception>(::testing::HasSubstr("x.so is damaged")));
  }
}

INSTANTIATE_TEST_SUITE_P(, EachTarget, ::testing::Values("x86-64-v3", "x86-64-v4", "aarch64"));

} // namespace
} // namespace voltaic::testing
