#include "runtime/data/Describe.h"
#include "runtime/data/Inputs.h"
#include "runtime/data/Outputs.h"
#include "runtime/formats/ArrayFile.h"
#include "test/runtime/Fixture.h"

#include <png.h>

#include <cmath>

namespace voltaic::rt {
namespace {

using namespace std::string_literals;
using schema::DType;

class Arrays : public InScratchFolder {
protected:
  static std::vector<double> read(const std::string &bytes) {
    return valuesOf(readArray(put("a.npy", bytes)));
  }

  static schema::DatasetT described(const std::string &inputs, const std::string &targets,
                                    int64_t classes = 0) {
    schema::DatasetT dataset;
    dataset.kind = schema::DatasetKind::Arrays;
    dataset.num_classes = classes;
    schema::addInput(dataset, {}).file = put("x.npy", inputs);
    dataset.target = std::make_unique<schema::FieldT>();
    dataset.target->file = put("y.npy", targets);
    describeDataset(dataset, {});
    return dataset;
  }

  const std::string twoRows = npy("|u1", "(2, 1)", "\xFF\x01");
};

TEST_F(Arrays, ComeInEveryOrdinaryType) {
  for (const auto &[type, body] : std::vector<std::pair<std::string, std::string>>{
           {"|i1", "\xFE\x03"},
           {"<i2", bytesOf<int16_t>({-2, 3})},
           {">i2", "\xFF\xFE\x00\x03"s},
           {"<i4", bytesOf<int32_t>({-2, 3})},
           {"<i8", bytesOf<int64_t>({-2, 3})},
           {"<f2", "\x00\xC0\x00\x42"s},
           {"<f4", bytesOf<float>({-2, 3})},
           {">f4", "\xC0\x00\x00\x00\x40\x40\x00\x00"s},
           {"<f8", bytesOf<double>({-2, 3})}})
    EXPECT_THAT(read(npy(type, "(2,)", body)), ElementsAre(-2, 3)) << type;
  EXPECT_THAT(read(npy("<u2", "(1L,)", "\xFF\xFF")), ElementsAre(65535));
  EXPECT_THAT(read(npy("<f2", "()", "\x01\x00"s)), ElementsAre(0x1p-24));
  EXPECT_THAT(read(npy("|b1", "(2,)", "\x00\x01"s)), ElementsAre(0, 1));
  EXPECT_THAT(read("\0\0\x0B\x01\0\0\0\x01\xFF\xFE"s), ElementsAre(-2));
}

TEST_F(Arrays, InFortranOrderAreTransposed) {
  // Element [i, j, k] is 6 * i + 2 * j + k.
  EXPECT_THAT(read(npy("|u1", "(2, 3, 2)", "\0\6\2\10\4\12\1\7\3\11\5\13"s, true)),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
}

TEST_F(Arrays, NameWhatCannotBeUsed) {
  EXPECT_FAILS(read(npy("<f8", "(2, 1)", bytesOf<double>({0, NAN}))), "row 2 has nan");
  EXPECT_FAILS(read(npy("<f8", "(1,)", bytesOf<double>({1e39}))), "not a finite 32-bit number");
  EXPECT_FAILS(read(npy("<u4", "(1,)", "\xFF\xFF\xFF\xFF")), "row 1 has 4294967295");
  EXPECT_FAILS(read(npy("|O", "(1,)", "")), "has the dtype `|O`");
  EXPECT_FAILS(read(npy("<f4", "(0, 3)", "")), "is empty");
  EXPECT_FAILS(read(npy("<f4", "(2,)", "1234")), "is cut short");
  EXPECT_FAILS(read(npy("<f4", "(99999, 99999)", "")), "is cut short");
  EXPECT_FAILS(read(npy("<f4", "(9999999, 999999)", "")), "more than the limit of 2^40");
  EXPECT_FAILS(read(npy("|u1", "(4294967296,)", "")), "the limit for an axis");
  EXPECT_FAILS(read("PK\3\4"), "np.savez");
}

TEST_F(Arrays, ThatAreDamagedGiveAnErrorOrAWholeArray) {
  std::mt19937 random(4);
  int refused = 0;
  for (int trial = 0; trial < 1000; ++trial)
    refused += refuses([&] {
      const Array array = readArray(put("a", damage(npy("<i2", "(2, 3)", "0123456789ab"), random)));
      EXPECT_EQ(array.size(), elementCount(array.shape));
    });
  EXPECT_GT(refused, 0);
}

TEST_F(Arrays, KeepIntegersUnscaledAndTakeThemAsLabels) {
  const schema::DatasetT dataset =
      described(twoRows, npy("<i8", "(2,)", bytesOf<int64_t>({4, -100})));
  EXPECT_EQ(dataset.inputs[0]->type, DType::I32);
  EXPECT_EQ(dataset.num_classes, 5);
  EXPECT_THAT(inputsOf(loadData(dataset, 0).train), ElementsAre(255, 1));
  EXPECT_THAT(described(twoRows, npy("<f4", "(2,)", "12341234")).target->shape, IsEmpty());
  EXPECT_FAILS(described(twoRows, npy("|u1", "(3,)", "\1\1\1")), "y.npy has 3 rows");
}

TEST_F(Arrays, RefuseLabelsOutOfRange) {
  const auto labels = [](float second) {
    return npy("<f4", "(2, 1)", bytesOf<float>({3, second}));
  };
  EXPECT_THAT(targetsOf(loadData(described(twoRows, labels(0), 4), 0).train), ElementsAre(3, 0));
  for (const float label : {4.0F, -1.0F, 1.5F})
    EXPECT_FAILS(
        described(twoRows, labels(label), 4),
        fmt::format("y.npy: row 2 has the label {}, but labels are whole numbers from 0 to 3",
                    label));
}

TEST_F(Arrays, ForInferenceMustHaveTheModelsAxes) {
  const schema::Fields image{schema::makeField(DType::F32, {3, 1, 2})};
  const auto rowsIn = [&](std::string_view shape) {
    Warnings warnings;
    return readInputFile(put("x.npy", npy("|u1", shape, "123456")), image, {}, warnings).size();
  };
  for (std::string_view shape : {"(1, 3, 1, 2)", "(3, 1, 2)", "(1, 6)"})
    EXPECT_EQ(rowsIn(shape), 1) << shape;
  EXPECT_FAILS(rowsIn("(1, 1, 2, 3)"), "the model takes rows of the shape [3, 1, 2]");
}

TEST_F(Arrays, AreWrittenAsNumPyWritesThem) {
  writeTensor("a.npy", {{2}, std::vector<int32_t>{1, -1}});
  std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }";
  header.resize(117, ' ');
  EXPECT_EQ(readFile("a.npy"), "\x93NUMPY\x01\x00v\x00"s + header + "\n\1\0\0\0\xFF\xFF\xFF\xFF"s);
}

TEST_F(Arrays, AreDrawnInAGrid) {
  writeTensor("a.png", {{3, 3, 1, 1}, std::vector<float>{1, 0.5, 0, 7, -1, NAN, 0, 0, 0.2F}});
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  ASSERT_NE(png_image_begin_read_from_file(&image, "a.png"), 0);
  ASSERT_EQ(std::pair(image.width, image.height), std::pair(4U, 4U));
  std::vector<std::array<uint8_t, 3>> pixels(16);
  ASSERT_NE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr), 0);
  EXPECT_THAT(pixels[0], ElementsAre(255, 128, 0));
  EXPECT_THAT(pixels[3], ElementsAre(255, 0, 0));
  EXPECT_THAT(pixels[12], ElementsAre(0, 0, 51));
}

} // namespace
} // namespace voltaic::rt
