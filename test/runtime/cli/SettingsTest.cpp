#include "runtime/cli/Flags.h"
#include "test/runtime/Fixture.h"

namespace voltaic::rt {
namespace {

class Config : public InScratchFolder {
protected:
  static Settings read(std::string_view yaml) {
    return resolveSettings({{}, put("c.yaml", yaml), {}});
  }
  static schema::ProgramT set(std::vector<std::string> assignments) {
    return applySettings(Artifact::load(artifactFile()),
                         resolveSettings({std::move(assignments), {}, {}}));
  }
};

TEST_F(Config, IsFlattenedAndLosesToTheCommandLine) {
  put("configs/t.csv", "");
  put("configs/c.yaml", "\xEF\xBB\xBFprogram: ../a.vt\r\nseed: 7\r\nmodel:\r\n  layers: [2, 3]\r\n"
                        "train: {epochs: 3, lr: 1e-3}\r\ndataset.source: t.csv\r\n");
  const Settings settings = resolveSettings({{"train.epochs=4"}, "configs/c.yaml", {}});
  std::vector<std::string> pairs;
  for (const Override &entry : settings.overrides)
    pairs.push_back(entry.name + "=" + entry.value);
  EXPECT_THAT(pairs, ElementsAre("model.layers=2 3", "train.lr=1e-3",
                                 "dataset.source=" + fs::absolute("configs/t.csv").string(),
                                 "train.epochs=4"));
  EXPECT_EQ(settings.program, "a.vt");
  EXPECT_EQ(settings.seed, 7);
  EXPECT_EQ(resolveSettings({{}, "configs/c.yaml", 8}).seed, 8);
}

TEST_F(Config, LosesToAnotherSpellingOfTheSameSetting) {
  put("c.yaml", "seed: 1\ntrain: {epochs: 3}\n");
  const Settings settings = resolveSettings({{"model.seed=2", "train.steps=7"}, "c.yaml", {}});
  EXPECT_EQ(settings.seed, std::nullopt);
  ASSERT_EQ(settings.overrides.size(), 2U);
  EXPECT_EQ(settings.overrides[1].name, "train.steps");
}

TEST_F(Config, SpellsYamlValuesAsAScriptDoes) {
  std::vector<std::string> values;
  for (const Override &entry :
       read("a: True\nb: .01\nc: 1.e-3\nd: +2\ne: 2.\nf: 'True'\n").overrides)
    values.push_back(entry.value);
  EXPECT_THAT(values, ElementsAre("true", "0.01", "0.001", "2", "2.0", "True"));
}

TEST_F(Config, IsReadAlikeHoweverItWasSavedOrPasted) {
  for (std::string_view yaml :
       {"# trial\rtrain:\r  lr: 0.5\r", "# trial\r\ntrain:\r  lr: 0.5\n",
        "train:\n\u00A0\u00A0lr:\u00A00.5\u00A0\n", "train:\t# rates\n  lr:\t0.5\n"}) {
    const std::vector<Override> overrides = read(yaml).overrides;
    ASSERT_EQ(overrides.size(), 1U) << yaml;
    EXPECT_EQ(overrides[0].name + "=" + overrides[0].value, "train.lr=0.5");
  }
}

TEST_F(Config, HasLimits) {
  EXPECT_FAILS(read(std::string((1 << 20) + 1, '#')), "c.yaml is larger than the limit of 1.0 MiB");
  EXPECT_FAILS(read("a: " + std::string(100'000, '[')), "c.yaml:1:");
  EXPECT_FAILS(resolveSettings({{}, "/dev/zero", {}}), "/dev/zero is not UTF-8 text");
}

TEST_F(Config, NamesThePlaceOfAMistake) {
  EXPECT_FAILS(read("train:\n\tlr: 1\n"), "c.yaml:2:1: YAML is indented with spaces, not tabs");
  EXPECT_FAILS(read("a: [1\nb: 2\n"), "c.yaml:2:");
  EXPECT_FAILS(read("just words\n"), "c.yaml:1:1: expected lines of the form");
  EXPECT_FAILS(read("train:\n  lr: 1\ntrain.lr: 2\n"), "c.yaml:3:1: `train.lr` is set twice");
  EXPECT_FAILS(read("train:\n  lr:\n"), "c.yaml:2:3: `train.lr` has no value");
  EXPECT_FAILS(read("seed: 1.5\n"), "`seed` must be a whole number");
  EXPECT_FAILS(read("a: &a\n  b: *a\n"), "at most 1000 names");
  EXPECT_FAILS(read("a: 1\n---\na: 2\n"), "c.yaml:3:1: a config is one YAML document");
  EXPECT_THAT(read("# nothing yet\n").overrides, IsEmpty());
}

TEST_F(Config, TheRuntimeTakesWhatLeavesTheCodeUnchanged) {
  const schema::ProgramT program = set({"train.epochs=1_000", "train.lr=2e-3", "train.seed=5",
                                        "dataset.shuffle=False", "train.optimizer=sgd"});
  EXPECT_EQ(program.training->epochs, 1000);
  EXPECT_EQ(program.training->steps, -1);
  EXPECT_EQ(program.training->lr, 2e-3F);
  EXPECT_EQ(program.training->seed, 5);
  EXPECT_FALSE(program.dataset->shuffle);
  EXPECT_EQ(program.settings.back()->origin, "--set");

  EXPECT_FAILS(set({"train.optimizer=adam"}), "cannot be set once the code is compiled");
  EXPECT_FAILS(set({"nonsense.optimizer=sgd"}), "cannot be set once the code is compiled");
  EXPECT_FAILS(set({"train.epochs=2.5"}), "must be a whole number, 0 or more, not `2.5`");
  EXPECT_FAILS(set({"train.lr=nan"}), "must be a number above 0");
  EXPECT_FAILS(set({"dataset.source=t.csv"}), "compiled for generated data");
  EXPECT_THROW(set({"epochs"}), UsageError);
}

} // namespace
} // namespace voltaic::rt
