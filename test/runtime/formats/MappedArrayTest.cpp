#include "runtime/data/Describe.h"
#include "runtime/data/Inputs.h"
#include "runtime/formats/ArrayFile.h"
#include "test/runtime/Fixture.h"

#include <cmath>
#include <fstream>

namespace voltaic::rt {
namespace {

class MappedArrays : public InScratchFolder {
protected:
  MappedArrays() { setenv(kLimit, "0", 1); }
  ~MappedArrays() override { unsetenv(kLimit); }

  /// Zeros that take no room on the disk.
  static std::string putSparse(std::string_view type, int64_t rows, int64_t width) {
    const std::string header = npy(type, fmt::format("({}, {})", rows, width), "");
    fs::resize_file(put("sparse.npy", header), header.size() + rows * width * (type[2] - '0'));
    return "sparse.npy";
  }

  static int64_t residentKiB() {
    std::ifstream status("/proc/self/status");
    for (std::string word; status >> word && word != "VmRSS:";) {
    }
    int64_t amount = 0;
    EXPECT_TRUE(status >> amount);
    return amount;
  }

  static constexpr const char *kLimit = "VOLTAIC_ARRAY_MIB";
};

TEST_F(MappedArrays, GiveTheHashAndStatisticsOfThoseInMemory) {
  // More than one block, and not a whole number of them.
  constexpr int kRows = 7001;
  std::vector<double> inputs;
  std::vector<float> labels;
  for (int index = 0; index < kRows * 12; ++index)
    inputs.push_back(std::sin(index) + index % 12);
  for (int row = 0; row < kRows; ++row)
    labels.push_back(static_cast<float>(row % 3));
  schema::DatasetT dataset;
  dataset.kind = schema::DatasetKind::Arrays;
  dataset.num_classes = 3;
  dataset.standardize = dataset.shuffle = true;
  dataset.val_split = 0.1;
  schema::addInput(dataset, {}).file = put("x.npy", npy("<f8", "(7001, 3, 2, 2)", bytesOf(inputs)));
  dataset.target = std::make_unique<schema::FieldT>();
  dataset.target->file = put("y.npy", npy("<f4", "(7001,)", bytesOf(labels)));
  describeDataset(dataset, {});

  const auto inferenceInputs = [&](const Data &data) {
    Warnings warnings;
    return readInputFile("x.npy", schema::inputsOf(dataset), data.preprocessing, warnings).rows;
  };
  const Data mapped = loadData(dataset, 0);
  const auto mappedInputs = inferenceInputs(mapped);
  ASSERT_TRUE(mapped.train.rows->inputs[0].array->reader &&
              mapped.train.rows->target.array->reader && mappedInputs->inputs[0].array->reader);
  unsetenv(kLimit);
  const Data held = loadData(dataset, 0);
  ASSERT_FALSE(held.train.rows->inputs[0].array->reader);
  EXPECT_EQ(mapped.hash(), held.hash());
  EXPECT_EQ(mapped.preprocessing.statistics[0]->mean, held.preprocessing.statistics[0]->mean);
  EXPECT_EQ(mapped.preprocessing.statistics[0]->deviation,
            held.preprocessing.statistics[0]->deviation);
  EXPECT_NEAR(mapped.preprocessing.statistics[0]->mean[2], 9.5, 0.01);
  EXPECT_EQ(valuesOf(*mappedInputs->inputs[0].array),
            valuesOf(*inferenceInputs(held)->inputs[0].array));
}

TEST_F(MappedArrays, AreCheckedBeforeTheyAreUsed) {
  std::vector<float> values(100'000);
  values.back() = 1.5;
  const auto saved = [&] { return put("a.npy", npy("<f4", "(50000, 2)", bytesOf(values))); };
  EXPECT_FAILS(toIntegers(readArray(saved()), "a.npy"), "a.npy: row 50000 has 1.5");
  EXPECT_FAILS(checkLabels(readArray(saved()), 2, false, "a.npy"), "row 50000 has the label 1.5");
  values.back() = NAN;
  EXPECT_FAILS(readArray(saved()), "a.npy: row 50000 has nan");
  setenv(kLimit, "2G", 1);
  EXPECT_FAILS(readArray(saved()), "VOLTAIC_ARRAY_MIB is `2G`");
}

TEST_F(MappedArrays, NeedCOrder) {
  EXPECT_THAT(valuesOf(readArray(put("a.npy", npy("|u1", "(2, 2)", "\1\3\2\4", true)))),
              ElementsAre(1, 2, 3, 4));
}

TEST_F(MappedArrays, MayHaveMoreElementsThan32BitsCount) {
  File file(putSparse("|u1", 5'000'000, 1000), "r+b");
  file.seek(file.size() - 1);
  file.write("\7");
  file.flush();
  const Array array = readArray(file.path());
  EXPECT_EQ(array.rowWidth(), 1000);
  EXPECT_EQ(array.at(4'999'999'999), 7);
}

TEST_F(MappedArrays, KeepLittleOfTheFileInMemory) {
#if __has_feature(thread_sanitizer)
  GTEST_SKIP() << "the sanitizer's own record of each byte read stays in memory";
#endif
  setenv(kLimit, "4", 1);
  const int64_t before = residentKiB();
  // Checking these 128 MiB reads them in order; then rows are taken from all over.
  constexpr int64_t kRows = 1 << 15;
  const Array array = readArray(putSparse("<f4", kRows, 1024));
  EXPECT_LT(residentKiB() - before, 32 << 10);
  std::vector<float> row(1024);
  for (int64_t step = 0; step < kRows; step += 8)
    array.copy(step * 1237 % kRows * 1024, 1024, row.data());
  EXPECT_LT(residentKiB() - before, 32 << 10);
}

TEST_F(MappedArrays, NoticeThatTheFileWasChanged) {
  const Array touched = readArray(putSparse("<f4", 10, 1000));
  fs::last_write_time("sparse.npy", fs::last_write_time("sparse.npy") + std::chrono::seconds(1));
  EXPECT_FAILS(touched.at(0), "sparse.npy was changed while in use");
  const Array cut = readArray("sparse.npy");
  fs::resize_file("sparse.npy", 10);
  EXPECT_FAILS(cut.at(9999), "sparse.npy was changed while in use");

  const Array replaced = readArray(putSparse("<f4", 10, 1000));
  writeFile("sparse.npy", "a new file under the old name");
  EXPECT_EQ(replaced.at(9999), 0);
}

} // namespace
} // namespace voltaic::rt
