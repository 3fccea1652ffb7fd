#include "runtime/data/BatchOrder.h"
#include "runtime/data/Describe.h"
#include "runtime/formats/ArrayFile.h"
#include "test/runtime/Fixture.h"

#include <zlib.h>

#include <map>

namespace voltaic::rt {
namespace {

using schema::DatasetKind;

std::string idx(const std::vector<uint32_t> &shape, const std::string &body) {
  std::string bytes = {0, 0, 8, static_cast<char>(shape.size())};
  for (uint32_t extent : shape)
    for (int shift = 24; shift >= 0; shift -= 8)
      bytes += static_cast<char>(extent >> shift);
  return bytes + body;
}

class NamedSets : public InScratchFolder {
protected:
  NamedSets() {
    setenv("VOLTAIC_DATA", "shelf", 1);
    setenv("XDG_CACHE_HOME", "cache", 1);
    dataset.kind = DatasetKind::Named;
    dataset.named = "mnist";
  }

  static std::string gzip(const std::string &bytes) {
    gzFile file = gzopen("packed", "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return readFile("packed");
  }

  static void putSet(const fs::path &folder, uint32_t rows, bool packed, char label = 9) {
    for (std::string split : {"train", "t10k"})
      for (const auto &[name, bytes] :
           {std::pair("-images-idx3-ubyte", idx({rows, 28, 28}, std::string(784UL * rows, 51))),
            std::pair("-labels-idx1-ubyte", idx({rows}, std::string(rows, label)))})
        put(folder / (split + name + (packed ? ".gz" : "")), packed ? gzip(bytes) : bytes);
  }

  schema::DatasetT dataset;
};

TEST_F(NamedSets, AreLookedForInOrder) {
  dataset.source = "own";
  putSet("cache/voltaic/datasets/mnist", 1, true);
  EXPECT_THAT(describeDataset(dataset, {}), ElementsAre(HasSubstr("own holds no files of mnist")));
  EXPECT_EQ(dataset.rows, 1);
  putSet("shelf/mnist", 2, true);
  EXPECT_EQ(loadData(dataset, 0).train.size(), 2);
  putSet("own", 3, false);
  const Data data = loadData(dataset, 0);
  EXPECT_THAT(targetsOf(data.test), ElementsAre(9, 9, 9));
  EXPECT_THAT(dataset.inputs[0]->shape, ElementsAre(1, 28, 28));

  putSet("shelf/mnist", 3, true);
  dataset.source.clear();
  EXPECT_EQ(loadData(dataset, 0).hash(), data.hash());
}

TEST_F(NamedSets, CompileWithoutFilesAndThenSayWhereToPutThem) {
  if (fs::exists("/usr/share/datasets/mnist"))
    GTEST_SKIP() << "this system has a copy of MNIST";
  describeDataset(dataset, {});
  EXPECT_EQ(dataset.rows, 60000);
  EXPECT_FAILS(loadData(dataset, 0), "train-images-idx3-ubyte.gz");
  EXPECT_FAILS(loadData(dataset, 0), "cache/voltaic/datasets/mnist");
  EXPECT_FALSE(fs::exists("cache"));
}

TEST_F(NamedSets, RefuseFilesThatDoNotAgree) {
  putSet("shelf/mnist", 2, false, 10);
  EXPECT_FAILS(loadData(dataset, 0),
               "row 1 has the label 10, but labels are whole numbers from 0 to 9");
  put("shelf/mnist/train-labels-idx1-ubyte", idx({1}, "\1"));
  EXPECT_FAILS(loadData(dataset, 0), "should hold 2 labels");
  fs::remove("shelf/mnist/train-labels-idx1-ubyte");
  EXPECT_FAILS(loadData(dataset, 0), "shelf/mnist lacks train-labels-idx1-ubyte.gz");
}

TEST_F(NamedSets, ReadCifarAsItsArchiveUnpacks) {
  dataset.named = "cifar10";
  const fs::path folder = "shelf/cifar-10-batches-bin";
  const std::string image =
      std::string(1024, '\xFF') + std::string(1024, 51) + std::string(1024, 0);
  for (char batch = 1; batch <= 5; ++batch)
    put(folder / fmt::format("data_batch_{:d}.bin", batch), batch + image);
  put(folder / "test_batch.bin", '\11' + image + '\0' + image);
  describeDataset(dataset, {});
  EXPECT_THAT(dataset.inputs[0]->shape, ElementsAre(3, 32, 32));
  EXPECT_THAT(dataset.split_sizes, ElementsAre(5, 0, 2));
  dataset.standardize = true;
  const Data data = loadData(dataset, 0);
  EXPECT_THAT(targetsOf(data.train), ElementsAre(1, 2, 3, 4, 5));
  EXPECT_THAT(targetsOf(data.test), ElementsAre(9, 0));
  EXPECT_THAT(data.preprocessing.statistics[0]->mean, ElementsAre(1, 0.2F, 0));
  put(folder / "test_batch.bin", image);
  EXPECT_FAILS(loadData(dataset, 0), "test_batch.bin is cut short");
}

TEST_F(NamedSets, FindATextInAFolderOrAsTheSource) {
  dataset.kind = DatasetKind::Text;
  dataset.named = "tiny_shakespeare";
  dataset.context = 2;
  schema::DatasetT absent = dataset;
  describeDataset(absent, {});
  EXPECT_EQ(absent.num_classes, 65);
  EXPECT_FAILS(loadData(absent, 0), "input.txt and name it tiny_shakespeare.txt");
  put("shelf/tiny_shakespeare.txt", "to be");
  describeDataset(dataset, {});
  EXPECT_EQ(dataset.num_classes, 5);
  dataset.source = put("input.txt", "be be be");
  EXPECT_EQ(loadData(dataset, 0).train.rows->count(), 8);
}

TEST_F(NamedSets, RefuseMalformedIdxFiles) {
  EXPECT_FAILS(readArray(put("a", "<html>")), "a is not an NPY or IDX file");
  EXPECT_FAILS(readArray(put("a", idx({2, 2}, "123"))), "a is cut short");
  EXPECT_FAILS(readArray(put("a", idx({2, 2}, "12345"))), "more bytes than its shape");
  EXPECT_FAILS(readArray(put("a", idx({~0U, ~0U, ~0U}, ""))), "more than the limit");
  EXPECT_FAILS(readArrayShape(put("a", idx({2, 2}, "123"))), "a is cut short");
  EXPECT_FAILS(readArrayShape(put("a", gzip(idx({1000, 1000}, "123")))), "a is cut short");
}

TEST_F(NamedSets, DamagedGzipNeverGivesOtherData) {
  const std::string packed = gzip(idx({2, 5}, "0123456789"));
  const Array whole = readArray(put("a.gz", packed));
  std::mt19937 random(3);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial)
    refused += refuses(
        [&] { EXPECT_EQ(readArray(put("a.gz", damage(packed, random))).values, whole.values); });
  EXPECT_GT(refused, 0);
  for (size_t length = 0; length < packed.size(); ++length)
    EXPECT_TRUE(refuses([&] { readArray(put("a.gz", packed.substr(0, length))); })) << length;
}

schema::DatasetT generated(DatasetKind kind, const DatasetHints &hints, int64_t classes = 0) {
  schema::DatasetT dataset;
  dataset.kind = kind;
  dataset.num_classes = classes;
  describeDataset(dataset, hints);
  return dataset;
}

TEST(Generated, XorRepeatsItsFourRows) {
  const Data data = loadData(generated(DatasetKind::Xor, {2, 1, 6}), 0);
  EXPECT_THAT(inputsOf(data.train), ElementsAre(0, 0, 0, 1, 1, 0, 1, 1, 0, 0, 0, 1));
  EXPECT_THAT(targetsOf(data.train), ElementsAre(0, 1, 1, 0, 0, 1));
  EXPECT_FAILS(generated(DatasetKind::Xor, {3, 1, 4}), "the model takes 3");
}

TEST(Generated, SyntheticDataFollowsTheSeedAndFillsItsRange) {
  const schema::DatasetT dataset = generated(DatasetKind::Synthetic, {10, 3, 1000}, 3);
  const Data data = loadData(dataset, 1);
  EXPECT_EQ(data.hash(), loadData(dataset, 1).hash());
  EXPECT_NE(data.hash(), loadData(dataset, 2).hash());
  const auto [lowest, highest] = std::ranges::minmax(inputsOf(data.train));
  EXPECT_TRUE(lowest >= -1 && lowest < -0.99 && highest > 0.99 && highest < 1);
  EXPECT_THAT(targetsOf(data.train), testing::Each(testing::AnyOf(0, 1, 2)));
  // Five standard deviations.
  for (int label : {0, 1, 2})
    EXPECT_NEAR(std::ranges::count(targetsOf(data.train), label), 333, 75);
  EXPECT_FAILS(generated(DatasetKind::Synthetic, {1000, 1, INT64_MAX}), "the limit is");
}

TEST(Validation, IsTheTailAndTheSameForEverySeed) {
  schema::DatasetT dataset = generated(DatasetKind::Synthetic, {1, 1, 100});
  dataset.val_split = 0.29;
  const Data plain = loadData(dataset, 1);
  EXPECT_EQ(plain.val.size(), 29);
  EXPECT_EQ(plain.val.members.front(), 71U);

  dataset.shuffle = true;
  const Data shuffled = loadData(dataset, 1);
  EXPECT_NE(shuffled.val.members, plain.val.members);
  EXPECT_EQ(shuffled.val.members, loadData(dataset, 2).val.members);
  for (uint32_t row : shuffled.val.members)
    EXPECT_THAT(shuffled.train.members, testing::Not(testing::Contains(row)));

  dataset.val_split = 1;
  EXPECT_FAILS(loadData(dataset, 1), "leaves none of the 100 rows");
  dataset.val_split = 0.001;
  EXPECT_THAT(loadData(dataset, 1).warnings, ElementsAre(HasSubstr("nothing is validated")));
}

TEST(Batches, EachEpochHasEveryRowOnceInAnOrderOfItsOwn) {
  const Data data = loadData(generated(DatasetKind::Synthetic, {1, 1, 23}), 0);
  const auto epochOf = [](BatchOrder &&order, std::initializer_list<int64_t> epochs) {
    std::vector<uint32_t> rows;
    for (int64_t epoch : epochs) {
      rows.clear();
      for (int64_t step = 5 * epoch; step < 5 * epoch + 5; ++step)
        std::ranges::copy(order.rowsOf(step), std::back_inserter(rows));
    }
    return rows;
  };
  const auto third = epochOf({data.train, 5, true, 7}, {2});
  EXPECT_THAT(third, testing::UnorderedElementsAreArray(data.train.members));
  EXPECT_EQ(third, epochOf({data.train, 5, true, 7}, {0, 4, 2}));
  EXPECT_NE(third, epochOf({data.train, 5, true, 7}, {1}));
  EXPECT_NE(third, epochOf({data.train, 5, true, 8}, {2}));
  EXPECT_EQ(data.train.members, epochOf({data.train, 5, false, 7}, {2}));
}

TEST(Batches, ShufflingIsUniform) {
  std::map<std::vector<uint32_t>, int> counts;
  for (uint64_t seed = 0; seed < 6000; ++seed) {
    std::vector<uint32_t> items = {0, 1, 2};
    shuffle(items, keyFromSeed(seed));
    ++counts[items];
  }
  ASSERT_EQ(counts.size(), 6U);
  // Five standard deviations.
  for (const auto &[order, count] : counts)
    EXPECT_NEAR(count, 1000, 145);
}

TEST(Batches, PixelsAreDividedAndPaddingIsZero) {
  const Artifact artifact = Artifact::load(artifactFile());
  Call call(artifact, schema::EntryKind::Evaluate);
  const Feed targets({{2}, std::vector<float>{5, 6}});
  const Rows rows{"", {Feed({{2, 2}, std::vector<uint8_t>{0, 255, 3, 51}, true})}, targets};
  bindBatch(call, rows, std::array{1U, 0U});
  EXPECT_THAT(call.input<float>(0), ElementsAre(3.0F / 255, 0.2F, 0, 1));
  bindBatch(call, rows, std::array{1U});
  EXPECT_THAT(call.input<float>(0), ElementsAre(3.0F / 255, 0.2F, 0, 0));
  EXPECT_THAT(call.input<float>(1), ElementsAre(6, 0));
  EXPECT_THAT(call.input<int32_t>(2), ElementsAre(1));
  EXPECT_FAILS(bindBatch(call, {"", {targets}, targets}, std::array{0U}), "does not fit");
}

} // namespace
} // namespace voltaic::rt
