#include "runtime/step/Model.h"
#include "test/runtime/Fixture.h"

namespace voltaic::rt {
namespace {

using WeightFiles = InScratchFolder;

TEST_F(WeightFiles, SafetensorsRoundTrip) {
  const Weights weights = {bits("a", schema::DType::Bool, {3}, {1, 0, 1}),
                           bits("b", schema::DType::I32, {}, {~0U}),
                           floats("c", {2, 1}, {1.5, -0.0F})};
  writeWeights("w", weights);
  EXPECT_EQ(readWeights("w", modelOf(weights)), weights);
}

TEST_F(WeightFiles, MustMatchTheModel) {
  const Tensor count = bits("count", schema::DType::I32, {}, {3});
  writeWeights("w", {floats("a", {2, 1}, {1, 2}), floats("b", {}, {3}), count, floats("d", {}, {4}),
                     floats("fits", {}, {5})});
  EXPECT_FAILS(readWeights("w", modelOf({floats("a", {1, 2}, {}), floats("count", {}, {}),
                                         floats("e", {7}, {}), floats("f", {}, {}),
                                         floats("fits", {}, {})})),
               "the weights in w do not fit the model:\n"
               "  missing: `e`, F32[7]\n"
               "  missing: `f`, F32[]\n"
               "  extra: `b`, F32[]\n"
               "  extra: `d`, F32[]\n"
               "  misshapen: `a` is F32[2, 1] there, but F32[1, 2] in the model\n"
               "  misshapen: `count` is I32[] there, but F32[] in the model");
}

TEST_F(WeightFiles, RefuseALyingHeader) {
  const auto read = [](const std::string &entry, size_t dataBytes) {
    readWeights(put("w", safetensors(R"({"gain":{)" + entry + "}}", dataBytes)), {});
  };
  EXPECT_FAILS(read(R"("dtype":"F32","shape":[2],"data_offsets":[0,4])", 4),
               "tensor `gain`: its shape [2] needs 8 bytes");
  EXPECT_FAILS(read(R"("dtype":"F32","shape":[1000000000],"data_offsets":[0,4000000000])", 4),
               "cut short in tensor `gain`");
  EXPECT_FAILS(read(R"("dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0])", 0),
               "is too large");
  EXPECT_FAILS(read(R"("dtype":"F32","shape":[-1],"data_offsets":[0,4])", 4), "whole numbers");
  EXPECT_FAILS(read(R"("dtype":"F12","shape":[2],"data_offsets":[0,3])", 3), "the type `F12`");
  EXPECT_FAILS(read(R"("dtype":"F32","shape":[1],"data_offsets":[4,8])", 8), "starts at byte 4");
  EXPECT_FAILS(read(R"("dtype":"F32","shape":[1],"data_offsets":[0,4])", 5), "after its last");
  EXPECT_FAILS(read(R"("dtype":"F32","shape":[1],"data_offsets":[0,4,8])", 4), "is not a pair");
  EXPECT_FAILS(read(R"("shape":[1])", 4), "tensor `gain` lacks");
  EXPECT_FAILS(readWeights(put("w", bytesOf<uint64_t>({99'000'000}) + "{}"), {}),
               "w is cut short: its header claims 99000000 bytes");
  EXPECT_FAILS(readWeights(put("w", "just some text"), {}), "w is not a safetensors file");
}

const Weights kVoltaTensors = {floats("bias_3", {1, 3}, {7, 8, 9}),
                               floats("weight_3_3", {3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9}),
                               floats("weight_2_3", {2, 3}, {1, 2, 3, 4, 5, 6})};
const Weights kSameInLayers = {floats("layers.0.bias", {3}, {7, 8, 9}),
                               floats("layers.0.weight", {3, 2}, {1, 4, 2, 5, 3, 6}),
                               floats("layers.1.bias", {3}, {7, 8, 9}),
                               floats("layers.1.weight", {3, 3}, {1, 4, 7, 2, 5, 8, 3, 6, 9})};

TEST_F(WeightFiles, VoltasAreTransposedAndCopiedToEveryLayerTheyFit) {
  Weights withNorm = kSameInLayers;
  withNorm.push_back(floats("norms.0.weight", {3}, {}));
  put("w.vt", voltFile(kVoltaTensors));
  EXPECT_EQ(readWeights("w.vt", modelOf(withNorm)), kSameInLayers);
  EXPECT_FAILS(readWeights("w.vt", modelOf(line(0, 0, 0))), "has no `bias_1` of shape [1, 1]");
  EXPECT_FAILS(readWeights("w.vt", modelOf({kSameInLayers[0], kSameInLayers[1]})),
               "`weight_3_3`, which fits no layer");
  EXPECT_FAILS(readWeights(put("w.vt", voltFile({floats("bias_3", {1, 3}, {1})})), {}),
               "`bias_3` contradicts");
}

TEST_F(WeightFiles, DamageGivesAnErrorOrTheRightShapes) {
  writeWeights("w", kSameInLayers);
  const schema::ManifestT model = modelOf(kSameInLayers);
  std::mt19937 random(4);
  for (const std::string &bytes : {readFile("w"), voltFile(kVoltaTensors)}) {
    int refused = 0;
    for (int trial = 0; trial < 1000; ++trial)
      refused += refuses([&] {
        EXPECT_TRUE(modelOf(readWeights(put("w", damage(bytes, random)), model)) == model);
      });
    EXPECT_GT(refused, 0);
  }
}

TEST(Fingerprint, IsTheDocumentedHash) {
  // Python: sha256(pack("<Q1sQqQ2f", 1, b"w", 1, 2, 2, 1.0, -2.0))
  EXPECT_EQ(fingerprint({floats("w", {2}, {1, -2})}),
            "e661181f069675158a0ece429302178ac6612a71edb9f0a43a609e3787c0f92b");
}

class Inference : public InScratchFolder {
protected:
  Artifact artifact = Artifact::load(artifactFile());
};

TEST_F(Inference, MissingWeightsComeFromTheSeedAndNansAreCanonical) {
  const Weights drawn = Model(artifact, {}, 1).weights();
  EXPECT_NE(drawn, Model(artifact, {}, 2).weights());
  const Tensor oddNan = bits("layers.0.bias", schema::DType::F32, {1}, {0xFFC01234});
  const Weights mixed = Model(artifact, {oddNan}, 1).weights();
  EXPECT_EQ(mixed[0], bits("layers.0.bias", schema::DType::F32, {1}, {0x7FC00000}));
  EXPECT_EQ(mixed[1], drawn[1]);
}

TEST_F(Inference, GoesFromCsvToCsv) {
  Model model(artifact, line(2, 3, 0.5), 0);
  EXPECT_EQ(model.inferFile(put("x.csv", "a,b\n1,0\n0,1\n10,10\n"), "y.csv", {}), 3);
  EXPECT_EQ(readFile("y.csv"), "pred_0\n2.5\n3.5\n50.5\n");
  EXPECT_FAILS(model.inferFile(put("x.csv", "1\n2\n"), "y.csv", {}), "has only 1 column");
  EXPECT_EQ(readFile("y.csv"), "pred_0\n2.5\n3.5\n50.5\n");
}

TEST_F(Inference, NamesTheBestLabelAsText) {
  schema::PreprocessingT preprocessing;
  preprocessing.labels = {"=1+1", "say \"yes\", twice"};
  Model(artifact, line(1, 0, 0), 0).inferFile(put("x.csv", "-1,0\n2,0\n"), "y.csv", preprocessing);
  EXPECT_EQ(readFile("y.csv"), "pred_0,label\n-1,\"'=1+1\"\n2,\"say \"\"yes\"\", twice\"\n");
}

TEST_F(Inference, ThePreprocessingTravelsWithTheWeights) {
  schema::PreprocessingT preprocessing;
  preprocessing.characters = {"\n", "\u00e9"};
  preprocessing.statistics.push_back(std::make_unique<schema::StatisticsT>(
      schema::StatisticsT{{}, {0.1F, 1e-30F}, {3.4e38F, 1 / 3.0F}}));
  writeWeights("w", line(1, 2, 3), preprocessing);
  const schema::PreprocessingT saved = choosePreprocessing(readPreprocessing("w"), nullptr);
  EXPECT_EQ(saved.characters, preprocessing.characters);
  EXPECT_EQ(*saved.statistics.at(0), *preprocessing.statistics[0]);
  EXPECT_EQ(readWeights("w", artifact.manifest()), line(1, 2, 3));
}

TEST_F(Inference, EvaluationCountsEveryRowOnce) {
  schema::DatasetT dataset = *artifact.manifest().program->dataset;
  dataset.kind = schema::DatasetKind::Table;
  dataset.source = put("t.csv", "0,0,2\n0,0,3\n0,0,5\n");
  const auto splits = Model(artifact, line(0, 0, 1), 0).evaluate(dataset);
  ASSERT_EQ(splits.size(), 1U);
  EXPECT_EQ(splits[0].metrics[0].value, (1 + 4 + 16) / 3.0);
}

} // namespace
} // namespace voltaic::rt
