#include "compiler/driver/compile/Cache.h"

#include "compiler/ir/Entries.h"
#include "compiler/sparse/Embed.h"
#include "test/compiler/driver/Workspace.h"

#include <set>

namespace voltaic::driver {
namespace {

using Cache = Workspace;

std::string libraryKeyOf(const LoweredProgram &lowered, const pipeline::Options &target = {}) {
  return orThrow(pipeline::libraryKey(*lowered.graph, lowered.program, target));
}

TEST_F(Cache, TheKeyLeavesOutWhatOnlyTheManifestHolds) {
  const std::string key = libraryKeyOf(evaluated(kDeclarations + kTrain).select(""));
  EXPECT_EQ(libraryKeyOf(evaluated("# A comment.\n" + kDeclarations + kTrain).select("")), key);
  const frontend::Options others{.overrides = {{"train.steps", "9"}, {"train.lr", "0.3"}},
                                 .seed = 7};
  EXPECT_EQ(libraryKeyOf(evaluated(kDeclarations + kTrain, others).select("")), key);
}

TEST_F(Cache, TheKeyCoversAllThatDecidesTheLibrary) {
  std::set<std::string> keys;
  const auto isNew = [&](const frontend::Options &options, const pipeline::Options &target) {
    return keys.insert(libraryKeyOf(evaluated(kDeclarations + kTrain, options).select(""), target))
        .second;
  };
  EXPECT_TRUE(isNew({}, {}));
  EXPECT_TRUE(isNew({.overrides = {{"net.layers", "2 3 1"}}}, {}));
  EXPECT_TRUE(isNew({.overrides = {{"train.early_stopping", "3"}}}, {}));
  EXPECT_TRUE(isNew({.memory = 1 << 20}, {}));
  EXPECT_TRUE(isNew({}, {.cpuTarget = "x86-64-v3"}));
  EXPECT_TRUE(isNew({}, {.kernels = schema::Kernels::OneDnn}));
  EXPECT_TRUE(isNew({}, {.cpuTarget = "x86-64-v3", .tunedVariant = "x86-64-v3", .tactics = {1}}));
  EXPECT_TRUE(isNew({}, {.gpuFreeBytes = 1 << 20}));
}

TEST_F(Cache, TheKeyCoversEmbeddedStatistics) {
  const auto keyWith = [&](float mean) {
    LoweredProgram lowered = evaluated(kDeclarations + kTrain).select("").clone();
    auto predict = vt::findEntry(*lowered.graph, {schema::EntryKind::Infer});
    vt::setKey(predict, {schema::EntryKind::Predict});
    schema::PreprocessingT preprocessing;
    auto &input = *preprocessing.statistics.emplace_back(std::make_unique<schema::StatisticsT>());
    input.mean = {mean};
    input.deviation = {2};
    sparse::embedStatistics(predict, preprocessing);
    return libraryKeyOf(lowered);
  };
  EXPECT_EQ(keyWith(1), keyWith(1));
  EXPECT_NE(keyWith(1), keyWith(3));
}

TEST_F(Cache, MakesEachContentOnce) {
  EXPECT_EQ(cached("a", [] { return "first"; }), "first");
  EXPECT_EQ(cached("b", [] { return "second"; }), "second");
  EXPECT_EQ(cached("a", [] { return "third"; }), "first");
}

TEST_F(Cache, MakesADamagedEntryAgain) {
  cached("a", [] { return "first"; });
  for (const auto &entry : std::filesystem::directory_iterator("cache/voltaic/compiled"))
    if (entry.path().filename().string().starts_with("llvmcache-"))
      std::filesystem::resize_file(entry, entry.file_size() - 1);
  EXPECT_EQ(cached("a", [] { return "second"; }), "second");
}

} // namespace
} // namespace voltaic::driver
