// The known-answer program has every kind of kernel, and notices a fault in any of its kernels.
#include "runtime/abi/KnownAnswers.h"

#include "compiler/ir/Ops.h"
#include "compiler/known_answers/KnownAnswers.h"
#include "compiler/pipeline/Compile.h"
#include "compiler/target/cuda/Emit.h"
#include "runtime/backends/cuda/KnownAnswerCheck.h"
#include "test/compiler/support/RandomGraph.h"

#include <gmock/gmock.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>

#include <map>
#include <set>

namespace voltaic::testing {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsSupersetOf;
using Names = std::set<std::string>;

const schema::KnownAnswersT &knownAnswers() {
  static const auto known = schema::UnPackKnownAnswers(
      schema::inflateKnownAnswers(llvm::cantFail(pipeline::compileKnownAnswers(89))).data());
  return *known;
}

/// What the first group of `pattern` matches, anywhere in `text`.
Names matchesOf(llvm::StringRef pattern, llvm::StringRef text) {
  const llvm::Regex expression(pattern);
  Names found;
  for (llvm::StringRef line : llvm::split(text, '\n'))
    for (llvm::SmallVector<llvm::StringRef> groups; expression.match(line, &groups);) {
      found.insert(groups[1].str());
      line = line.drop_front(groups[0].end() - line.begin());
    }
  return found;
}

/// The generated part of a module. The stand-in's PTX is the CUDA C++.
llvm::StringRef kernelsIn(llvm::StringRef source) {
  const std::string library = cuda::deviceCode();
  return source.drop_front(source.find(library) + library.size());
}

/// The kinds of a module's kernels and stages, its tiles, and all that it calls and instantiates.
/// A kernel's kind keeps the `) ` before it, so that a stage of a fused kernel cannot stand for it.
Names kindsIn(llvm::StringRef source) {
  Names kinds;
  for (const char *pattern :
       {"__launch_bounds__[^)]*(\\) [a-z_]*[a-z])", "__launch_bounds__[^)]*\\) ([a-z_]*[a-z])",
        "^ *// ([a-z_]*[a-z])", "(Tile<[0-9]+, [0-9]+)", "([A-Za-z_][A-Za-z0-9_]*[a-z][0-9]?)[(<]",
        "[< ](k?[A-Z][A-Za-z]+)[,>:]"})
    kinds.merge(matchesOf(pattern, kernelsIn(source)));
  return kinds;
}

TEST(KnownAnswers, UseAllOfTheDeviceCode) {
  const std::string library = cuda::deviceCode();
  const Names used = matchesOf("([A-Za-z_0-9]+)", kernelsIn(knownAnswers().program->gpu->ptx));
  const std::string code =
      llvm::join(llvm::map_range(llvm::split(library, '\n'),
                                 [](llvm::StringRef line) { return line.split("//").first; }),
                 "\n");
  Names offered = matchesOf("^__device__ [^(]*[ *]([a-z_0-9]+)\\(", code);
  offered.merge(matchesOf("^struct ([A-Z][A-Za-z]+)", code));
  ASSERT_THAT(offered, IsSupersetOf({"contract", "Tile"}));
  // What the library does not use itself is there for generated kernels.
  for (const std::string &name : offered) {
    const llvm::Regex twice(fmt::format("[^a-zA-Z_]{0}[ (<].*[^a-zA-Z_]{0}[(<:]", name));
    EXPECT_TRUE(used.contains(name) || twice.match(code)) << name;
  }
  for (const std::string &values : matchesOf("^enum [A-Z][A-Za-z]+ \\{(.*)\\}", code))
    EXPECT_THAT(used, IsSupersetOf(matchesOf("([A-Za-z]+)", values)));
  // The runtime tries these two itself.
  EXPECT_EQ(matchesOf("__global__ void ([a-z_]+)", code),
            Names({"voltaic_collect", "voltaic_feed"}));
}

TEST(KnownAnswers, HaveEveryOpThatReachesAKernel) {
  Names ops = matchesOf("vt\\.([a-z_0-9]+)", pipeline::knownAnswerSource());
  // These compute nothing.
  ops.insert({"copy", "stop_gradient", "with_gradient_of"});
  for (unsigned kind = 0; kind <= vt::getMaxEnumValForElementwise(); ++kind)
    EXPECT_THAT(ops, Contains(stringifyElementwise(static_cast<vt::Elementwise>(kind)).str()));
  const Names reductions = matchesOf("vt\\.reduce ([a-z_]+)", pipeline::knownAnswerSource());
  for (unsigned kind = 0; kind <= vt::getMaxEnumValForReduction(); ++kind)
    EXPECT_THAT(reductions, Contains(stringifyReduction(static_cast<vt::Reduction>(kind)).str()));
}

TEST(KnownAnswers, HaveEveryKindOfKernelThatRandomGraphsGet) {
  const Names known = kindsIn(knownAnswers().program->gpu->ptx);
  // These need sizes that random graphs do not have.
  EXPECT_THAT(known, IsSupersetOf({") contract_chains", ") add_chains", ") reset", "Tile<8, 8",
                                   "Tile<8, 4", "Tile<4, 4", "Tile<2, 4", "Tile<4, 2", "Tile<2, 2",
                                   "Tile<1, 2", "Tile<1, 1"}));
  EXPECT_EQ(matchesOf("MmaTile<.*// (.*)", kernelsIn(knownAnswers().program->gpu->ptx)),
            Names({"128 x 128", "128 x 64", "64 x 64", "32 x 32"}));
  auto context = pipeline::makeContext();
  Names missing;
  for (uint64_t seed : llvm::seq(200)) {
    RandomGraph graph = makeRandomGraph(
        *context, seed, {.gradient = seed % 2 == 0, .state = seed % 3 == 0, .indexing = true});
    std::ranges::set_difference(
        kindsIn(llvm::cantFail(pipeline::printStage(*graph.module, pipeline::Stage::Cuda, {}))),
        known, std::inserter(missing, missing.end()));
  }
  EXPECT_EQ(missing, Names()) << "add these to compiler/known_answers/KnownAnswers.mlir";
}

class KnownAnswersOnACard : public ::testing::Test {
protected:
  ~KnownAnswersOnACard() override { plant("", ""); }

  static void plant(const std::string &defect, const std::string &kernel) {
    setenv("VOLTAIC_STANDIN_DEFECT", defect.c_str(), /*overwrite=*/1);
    setenv("VOLTAIC_STANDIN_DEFECT_IN", kernel.c_str(), /*overwrite=*/1);
  }

  /// Empty for a pass. The entry after the last stands for the feed kernels.
  std::string verdictOf(size_t entry) {
    try {
      entry == known.trials.size() ? rt::cuda::checkFeedKernels(module, context)
                                   : rt::cuda::checkEntry(known, entry, module, context);
      return {};
    } catch (const rt::cuda::WrongAnswer &error) {
      return error.what();
    }
  }

  /// For each kernel, whether it writes results and nothing else.
  static void list(const std::vector<std::unique_ptr<schema::GpuCommandT>> &commands,
                   std::map<std::string, bool> &kernels) {
    for (const auto &command : commands) {
      list(command->body, kernels);
      if (!command->kernel.empty())
        kernels[command->kernel] = llvm::all_of(command->arguments, [](const auto &argument) {
          return !argument->writes || argument->space == schema::GpuSpace::Output;
        });
    }
  }

  const schema::KnownAnswersT &known = knownAnswers();
  rt::cuda::Context context{rt::cuda::requireGpu()};
  rt::cuda::Module module{known.program->gpu->ptx, context.gpu()};
};

TEST_F(KnownAnswersOnACard, AreRightInEveryOrder) {
  for (const char *order : {"ascending", "descending", "shuffle"}) {
    setenv("VOLTAIC_STANDIN_ORDER", order, /*overwrite=*/1);
    for (size_t entry = 0; entry <= known.trials.size(); ++entry)
      EXPECT_EQ(verdictOf(entry), "") << order;
  }
}

TEST_F(KnownAnswersOnACard, NameAnyKernelThatGetsOneBitWrong) {
  Names tried;
  for (size_t entry = 0; entry <= known.trials.size(); ++entry) {
    std::map<std::string, bool> kernels;
    if (entry == known.trials.size())
      kernels = {{"voltaic_feed", true}, {"voltaic_collect", true}};
    else
      list(known.program->gpu->entries[entry]->commands, kernels);
    for (const auto &[kernel, writesResults] : kernels) {
      if (!tried.insert(kernel).second)
        continue;
      // A later kernel may round away the last bit of a temporary.
      const char *defect = writesResults ? "low-bit" : "high-bit";
      // The stand-in would flip the count of the last digit, which no key comes after.
      plant(kernel.starts_with("count_digits") ? "idle" : defect, kernel);
      EXPECT_THAT(verdictOf(entry), HasSubstr("`" + kernel + "`"));
    }
  }
}

TEST_F(KnownAnswersOnACard, NoticeFlushedSubnormalsInEachFamilyOfKernels) {
  for (const char *family :
       {"map", "sum_lanes", "max", "sum_chains", "scatter", "contract", "mma"}) {
    plant("flush", family);
    std::string verdicts;
    for (size_t entry = 0; entry < known.trials.size() && verdicts.empty(); ++entry)
      verdicts += verdictOf(entry);
    EXPECT_THAT(verdicts, HasSubstr(fmt::format("`{}_", family)));
  }
}

} // namespace
} // namespace voltaic::testing
