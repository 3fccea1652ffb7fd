#include "runtime/data/BatchOrder.h"
#include "runtime/data/Describe.h"
#include "test/runtime/Fixture.h"

#include <set>

namespace voltaic::rt {
namespace {

class Sequences : public InScratchFolder {
protected:
  Sequences() {
    declared.kind = schema::DatasetKind::Text;
    declared.context = 2;
  }

  Data read(std::string_view content) {
    dataset = declared;
    dataset.source = put("s", content);
    describeDataset(dataset, {});
    return loadData(dataset, 0);
  }

  schema::DatasetT declared, dataset;
};

TEST_F(Sequences, NumberCharactersInSortedOrderHoweverTheFileWasSaved) {
  for (std::string_view text : {"b\u00e9\na\n", "\uFEFFb\u00e9\r\na\r\n", "be\u0301\ra\r"}) {
    const Data data = read(text);
    EXPECT_THAT(data.preprocessing.characters, ElementsAre("\n", "a", "b", "\u00e9"));
    EXPECT_THAT(inputsOf(data.train), ElementsAre(2, 3, 0, 1, 0));
  }
}

TEST_F(Sequences, NameWhatCannotBeUsed) {
  EXPECT_FAILS(read("fine\ncaf\xE9\n"), "s:2: this line is not UTF-8");
  EXPECT_FAILS(read(""), "has 0 characters");
  EXPECT_FAILS(read("ab"), "has a length of 2, but one window and its target need 3");
  declared.test_source = put("test", "a\nb\nz");
  EXPECT_FAILS(read("ab\nab"), "test:3: the character `z` (U+007A) is not in the training text");
}

TEST_F(Sequences, OfTokensMustStayInTheVocabulary) {
  declared.kind = schema::DatasetKind::Tokens;
  const std::string tokens = npy("<u2", "(4,)", bytesOf<uint16_t>({0, 1, 40000, 3}));
  read(tokens);
  EXPECT_EQ(dataset.num_classes, 40001);
  declared.num_classes = 50;
  EXPECT_FAILS(read(tokens), "row 3 has the label 40000");
  EXPECT_FAILS(read(npy("|u1", "(2, 2)", "\1\1\1\1")), "a token file is one sequence");
}

TEST_F(Sequences, TrainAtRandomOffsetsThatNeverReachTheValidationTail) {
  declared.val_split = 0.5;
  declared.shuffle = true;
  const Data data = read("abcdefghijklmn");
  EXPECT_THAT(data.val.members, ElementsAre(7, 9, 11));
  EXPECT_THAT(dataset.split_sizes, ElementsAre(3, 3, 0));
  BatchOrder order(data.train, 4, true, 1);
  std::set<uint32_t> starts;
  for (int64_t step = 0; step < 50; ++step) {
    const auto rows = order.rowsOf(step);
    EXPECT_EQ(rows.size(), 4U);
    EXPECT_TRUE(std::ranges::equal(rows, BatchOrder(data.train, 4, true, 1).rowsOf(step)));
    starts.insert(rows.begin(), rows.end());
  }
  EXPECT_THAT(starts, ElementsAre(0, 1, 2, 3, 4));
}

TEST_F(Sequences, OfTableRowsHaveTheNextRowsAsTargets) {
  declared.kind = schema::DatasetKind::Table;
  declared.horizon = 1;
  const Data data = read("v\n10\n11\n12\n13\n14\n");
  EXPECT_THAT(dataset.inputs[0]->shape, ElementsAre(2, 1));
  const Artifact artifact = Artifact::load(artifactFile());
  Call call(artifact, schema::EntryKind::Evaluate);
  bindBatch(call, *data.train.rows, data.train.members);
  EXPECT_THAT(call.input<float>(0), ElementsAre(10, 11, 12, 13));
  EXPECT_THAT(call.input<float>(1), ElementsAre(12, 14));
}

} // namespace
} // namespace voltaic::rt
