// Files that are well formed, with a right checksum, but that we cannot have written.
#include "runtime/abi/Fields.h"
#include "runtime/data/Inputs.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/runs/RunManifest.h"
#include "runtime/support/Json.h"
#include "runtime/train/MetricsLog.h"
#include "runtime/weights/Preprocessing.h"
#include "schema/checkpoint_generated.h"
#include "test/runtime/Fixture.h"

#include <xxhash.h>

namespace voltaic::rt {
namespace {

constexpr const char *kBadIndex = "c is damaged: its index does not describe it";

class ForgedCheckpoint : public InScratchFolder {
protected:
  ForgedCheckpoint() {
    index.loop = std::make_unique<schema::LoopStateT>();
    index.loop->key = {1, 2};
    index.tensors.push_back(std::make_unique<schema::StoredTensorT>());
    index.tensors[0]->name = "w";
  }

  /// Every tensor gets one value, whatever the index says.
  static Weights saveAndRead(const schema::CheckpointT &forged) {
    writeCheckpoint("c", forged,
                    [](size_t, const ByteSink &sink) { sink(floats("", {}, {1}).bytes); });
    return readCheckpointWeights("c");
  }

  /// Reads a checkpoint that has the index in `builder`, and no values.
  schema::CheckpointT read(flatbuffers::Offset<schema::Checkpoint> root,
                           const std::string &magic = "VTCK") {
    builder.Finish(root);
    std::string bytes = magic + bytesOf<uint32_t>({1, builder.GetSize(), 0});
    bytes.append(reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize());
    builder.Clear();
    bytes.resize((bytes.size() + 63) / 64 * 64);
    return readCheckpointIndex(
        put("c", bytes + bytesOf<uint64_t>({XXH3_64bits(bytes.data(), bytes.size())})));
  }

  auto loop() { return schema::LoopState::Pack(builder, index.loop.get()); }

  schema::CheckpointT index;
  flatbuffers::FlatBufferBuilder builder;
};

TEST_F(ForgedCheckpoint, HasOnlyTensorsThatFitIt) {
  EXPECT_THAT(saveAndRead(index), ElementsAre(floats("w", {}, {1})));
  for (const int64_t extent : {int64_t{-1}, int64_t{0}, int64_t{17}, int64_t{1} << 59, INT64_MAX}) {
    index.tensors[0]->shape = {extent};
    EXPECT_FAILS(saveAndRead(index), kBadIndex) << extent;
  }
}

TEST_F(ForgedCheckpoint, HasOnlyKnownKindsOfTensor) {
  schema::CheckpointT forged = index;
  forged.tensors[0]->type = 3;
  EXPECT_FAILS(saveAndRead(forged), kBadIndex);
  index.tensors[0]->purpose = schema::Purpose{3};
  EXPECT_FAILS(saveAndRead(index), kBadIndex);
}

TEST_F(ForgedCheckpoint, HasEachWeightOnce) {
  index.tensors.push_back(std::make_unique<schema::StoredTensorT>(*index.tensors[0]));
  EXPECT_FAILS(saveAndRead(index), "c is damaged: it holds `w` twice");
}

TEST_F(ForgedCheckpoint, HasNoCounterThatCouldOverflow) {
  using Loop = schema::LoopStateT;
  for (const auto counter : {&Loop::step, &Loop::checks_since_best, &Loop::skipped_steps,
                             &Loop::evaluated_step, &Loop::best_step, &Loop::kept_step}) {
    for (const int64_t value : {int64_t{-2}, INT64_MAX}) {
      schema::CheckpointT forged = index;
      *forged.loop.*counter = value;
      EXPECT_FAILS(saveAndRead(forged), kBadIndex);
    }
  }
}

TEST_F(ForgedCheckpoint, BeginsAsOne) {
  EXPECT_FAILS(read(schema::CreateCheckpoint(builder, 0, 0, 0, 0, loop()), "ABCD"),
               "c is not a checkpoint");
}

TEST_F(ForgedCheckpoint, UnpacksToNoMoreThanItHolds) {
  const auto readCopies = [&](size_t copies) {
    const std::vector facts(copies,
                            schema::CreateFactDirect(builder, std::string(1000, 'a').c_str()));
    return read(schema::CreateCheckpointDirect(builder, nullptr, 0, &facts, nullptr, loop()));
  };
  EXPECT_EQ(readCopies(1).identity.size(), 1U);
  EXPECT_FAILS(readCopies(1000), kBadIndex);
}

TEST_F(ForgedCheckpoint, HasItsNumbersAligned) {
  const auto readAfter = [&](size_t padding) {
    // The buffer grows backwards, so this puts the shape [0] just before the padding.
    builder.PushElement<int64_t>(0);
    builder.Pad(padding + sizeof(int64_t));
    const flatbuffers::Offset<flatbuffers::Vector<int64_t>> shape =
        builder.PushElement<uint32_t>(1);
    const std::vector tensors{schema::CreateStoredTensor(builder, 0, {}, 0, shape)};
    return read(
        schema::CreateCheckpointDirect(builder, nullptr, 0, nullptr, nullptr, loop(), &tensors));
  };
  EXPECT_THAT(readAfter(0).tensors.at(0)->shape, ElementsAre(0));
  EXPECT_FAILS(readAfter(4), kBadIndex);
}

std::string nestedLists(size_t depth) { return std::string(depth, '[') + std::string(depth, ']'); }

using ForgedJson = InScratchFolder;

TEST_F(ForgedJson, NestsOnlyByBracketsOutsideStrings) {
  EXPECT_TRUE(parseJson(nestedLists(kMaxJsonDepth)).is_array());
  EXPECT_TRUE(parseJson(nestedLists(kMaxJsonDepth + 1)).is_discarded());
  EXPECT_TRUE(parseJson(R"("\")" + nestedLists(100) + '"').is_string());
  EXPECT_TRUE(parseJson(R"(["\\",)" + nestedLists(100) + ']').is_discarded());
}

TEST_F(ForgedJson, CannotOverflowTheStack) {
  const std::string deep = nestedLists(1'000'000);
  EXPECT_FAILS(readPreprocessing(put("w", safetensors(R"({"__metadata__":)" + deep + "}", 0))),
               "w is damaged: its header is not JSON, or nests more than 64 deep");
  const std::string members = R"({"processes":)" + deep + R"(,"step":1,"epoch":1,"split":"val"})";
  EXPECT_FAILS(readMetricsLog(put("log", members + "\n")), "is not a line of metrics");
  EXPECT_FALSE(RunManifest(put("manifest.json", members)).earlierIdentity);
}

class ForgedPreprocessing : public InScratchFolder {
protected:
  static schema::PreprocessingT read(const std::string &text) {
    const Json header = {{"__metadata__", {{"voltaic_encoding", text}}}};
    return readPreprocessing(put("w", safetensors(toText(header), 0))).value();
  }

  static void readTable(const std::string &text, const schema::Fields &fields) {
    Warnings warnings;
    readInputFile(put("x.csv", "1,2,3\n1,2,3\n1,2,3\n1,2,3\n"), fields, read(text), warnings);
  }
};

TEST_F(ForgedPreprocessing, HasOnlyWhatTrainingCanGive) {
  const std::string ids = R"({"column":"a","values":[],"place":)";
  EXPECT_EQ(read(R"({"ids":[)" + ids + "1}]}").ids.at(0)->place, 1);
  for (const std::string &members : std::vector<std::string>{
           R"("window":1e30)", R"("window":-1)", R"("ids":)" + nestedLists(1'000'000),
           R"("ids":[)" + ids + "-1}]", R"("ids":[)" + ids + "1}," + ids + "1}]",
           R"("statistics":[{"mean":[1e300],"deviation":[1]}])",
           R"("statistics":[{"mean":[1],"deviation":[0]}])"})
    EXPECT_FAILS(read("{" + members + "}"), "w is damaged: the numberings and statistics");
}

TEST_F(ForgedPreprocessing, MustFitTheModelsInput) {
  const schema::FieldT numbers = schema::makeField(schema::DType::F32, {2, 3});
  readTable(R"({"window":2})", {numbers});
  EXPECT_FAILS(readTable(R"({"window":4})", {numbers}), "windows of 4 rows, which do not fit");
  EXPECT_FAILS(readTable(R"({"window":4})", {numbers, numbers}), "windows of 4 rows");
  const schema::FieldT id = schema::makeField(schema::DType::I32, {});
  EXPECT_FAILS(readTable(R"({"window":2,"ids":[{"column":"","values":[],"place":0}]})", {id}),
               "windows of 2 rows");
  EXPECT_FAILS(readTable(R"({"ids":[{"column":"","values":[],"place":5}]})", {id}),
               "ids in input column 6, but the model takes only 1");
}

} // namespace
} // namespace voltaic::rt
