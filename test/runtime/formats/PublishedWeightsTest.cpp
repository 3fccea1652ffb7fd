#include "runtime/formats/Listing.h"
#include "runtime/weights/Preprocessing.h"
#include "test/runtime/Fixture.h"
#include "test/runtime/formats/GgufSamples.h"

#include <cmath>

namespace voltaic::rt {
namespace {

class PublishedWeights : public InScratchFolder {
protected:
  static Weights read(const std::filesystem::path &path) { return readListed(listWeights(path)); }

  template <typename Number>
  static Tensor readStored(const std::string &type, const std::vector<Number> &values) {
    const std::string header =
        fmt::format(R"({{"x":{{"dtype":"{}","shape":[{}],"data_offsets":[0,{}]}}}})", type,
                    values.size(), bytesOf(values).size());
    return read(put("w", safetensors(header, 0) + bytesOf(values))).at(0);
  }

  static void readGguf(const std::vector<std::string> &entries,
                       const std::vector<std::string> &tensors, size_t valueBytes = 64) {
    read(put("g", gguf::file(entries, tensors, std::string(valueBytes, '\0'))));
  }

  const Tensor first = floats("a", {2}, {1, 2});
  const Tensor second = floats("b", {}, {3});
  const Weights both = {first, second};
};

TEST_F(PublishedWeights, NarrowFloatsWidenExactly) {
  EXPECT_EQ(readStored<uint16_t>("F16", {0x3C00, 0x8000, 0x0001, 0x7BFF, 0xFC00}),
            floats("x", {5}, {1, -0.0F, 0x1p-24F, 65504, -INFINITY}));
  EXPECT_EQ(readStored<uint16_t>("BF16", {0x3F80, 0xC049, 0x0001}),
            floats("x", {3}, {1, -3.140625F, 0x1p-133F}));
  EXPECT_EQ(findNan({readStored<uint16_t>("F16", {0x7E00})}), "x");
}

TEST_F(PublishedWeights, WideNumbersMustFit) {
  EXPECT_EQ(readStored<double>("F64", {0.1, -INFINITY}), floats("x", {2}, {0.1F, -INFINITY}));
  EXPECT_EQ(readStored<int64_t>("I64", {-1, INT32_MAX}),
            bits("x", schema::DType::I32, {2}, {~0U, INT32_MAX}));
  EXPECT_FAILS(readStored<double>("F64", {1e300}), "`x` holds a number beyond the range of F32");
  EXPECT_FAILS(readStored<uint32_t>("U32", {1U << 31}), "beyond the range of I32");
  EXPECT_FAILS(readStored<uint8_t>("F8_E4M3", {1}), "the type F8_E4M3, which cannot be read");
}

TEST_F(PublishedWeights, ShardsAreFoundByIndexNameOrFolder) {
  std::filesystem::create_directory("m");
  writeWeights("m/model-00001-of-00002.safetensors", {second});
  writeWeights("m/model-00002-of-00002.safetensors", {first});
  for (const char *path : {"m", "m/model-00002-of-00002.safetensors"})
    EXPECT_EQ(readWeights(path, modelOf(both)), both);

  writeWeights("m/other.safetensors", {first});
  EXPECT_FAILS(read("m"), "name one of model-00001-of-00002.safetensors, other.safetensors");
  put("m/model.safetensors.index.json",
      R"({"weight_map": {"a": "other.safetensors", "b": "model-00001-of-00002.safetensors"}})");
  for (const char *path : {"m", "m/model.safetensors.index.json"}) {
    EXPECT_EQ(readWeights(path, modelOf(both)), both);
    EXPECT_FALSE(readPreprocessing(path));
  }
}

TEST_F(PublishedWeights, ShardsMustBeWholeAndNear) {
  writeWeights("w-00001-of-00002.safetensors", both);
  EXPECT_FAILS(read("w-00001-of-00002.safetensors"), "cannot read w-00002-of-00002.safetensors");
  writeWeights("w-00002-of-00002.safetensors", {second});
  EXPECT_FAILS(read("w-00001-of-00002.safetensors"), "holds tensor `b` twice");
  for (const std::string place : {R"("../w")", R"("/w")", "1"})
    EXPECT_FAILS(read(put("i.json", R"({"weight_map": {"a": )" + place + "}}")),
                 "i.json must name a file in its own folder for tensor `a`");
  for (const char *text : {"[]", "{", R"({"weight_map": {}})"})
    EXPECT_FAILS(read(put("i.json", text)), "i.json is not an index of shards");
  std::filesystem::create_directory("empty");
  EXPECT_FAILS(read("empty"), "holds no .safetensors or .gguf file");
  EXPECT_FAILS(readGguf({gguf::entry("split.count", gguf::kU32Value, bytesOf<uint32_t>({3}))}, {}),
               "g is one of 3 shards; their names must end like `-00001-of-00003.gguf`");
}

TEST_F(PublishedWeights, PyTorchsBookkeepingIsOptional) {
  const Tensor mask = floats("h.0.attn.bias", {1, 1, 1, 1}, {1});
  const Tensor counter = bits("bn.num_batches_tracked", schema::DType::I32, {}, {0});
  writeWeights("w", {first, mask});
  EXPECT_THAT(readWeights("w", modelOf({first, counter})), ElementsAre(first, counter));
  EXPECT_THAT(readWeights("w", modelOf({first, mask})), ElementsAre(first, mask));
  writeWeights("w", {first, floats("h.0.attn.bias", {1}, {1})});
  EXPECT_FAILS(readWeights("w", modelOf({first})), "extra: `h.0.attn.bias`");
}

TEST_F(PublishedWeights, OtherFormatsAreNamed) {
  for (const char *start : {"PK\3\4 and more", "\x80\2 and more"})
    EXPECT_FAILS(read(put("w.pt", start)), "Convert its `state_dict` to safetensors");
  EXPECT_FAILS(read(put("w", "version https://git-lfs.github.com/spec/v1\n")), "git lfs pull");
  EXPECT_FAILS(
      read(put("w", safetensors(R"({"__metadata__":{"voltaic_weights_version":"2"}})", 0))),
      "w has weights of version `\"2\"`, but this program reads version 1");
  // The length of this header is spelled as a pickle begins.
  EXPECT_TRUE(read(put("w", safetensors("{}" + std::string(0x280 - 2, ' '), 0))).empty());
}

TEST_F(PublishedWeights, GgufGivesRowMajorShapesAndItsMetadata) {
  const Listing listing = listWeights(put("g", gguf::sample()));
  EXPECT_EQ(listing.metadata, (Metadata{{"eps", 0.25}, {"general.architecture", "llama"}}));
  std::vector<float> steps(32);
  steps[0] = -64;
  const Weights expected = {floats("half", {1, 3}, {1, -2, 0.5}), floats("steps", {32}, steps),
                            bits("wide", schema::DType::I32, {}, {7})};
  EXPECT_EQ(readWeights("g", modelOf(expected)), expected);
  EXPECT_FALSE(readPreprocessing("g"));
}

TEST_F(PublishedWeights, GgufTrustsNoSize) {
  using namespace gguf;
  constexpr uint64_t kHuge = uint64_t{1} << 40;
  EXPECT_FAILS(readGguf({bytesOf<uint64_t>({kHuge})}, {}), "g is cut short in its header");
  EXPECT_FAILS(readGguf({entry("k", kArrayValue, arrayOf(kU32Value, kHuge))}, {}), "is cut short");
  EXPECT_FAILS(readGguf({entry("k", 13, "")}, {}), "the unknown type 13");
  EXPECT_FAILS(readGguf({entry("general.alignment", kU32Value, bytesOf<uint32_t>({0}))}, {}),
               "is not a power of two");
  std::string nested;
  for (int depth = 0; depth < 100; ++depth)
    nested += arrayOf(kArrayValue, 1);
  EXPECT_FAILS(readGguf({entry("k", kArrayValue, nested)}, {}), "nest more than 8 deep");

  EXPECT_FAILS(readGguf({}, {tensor("t", {kHuge}, kF32, 0)}), "g is cut short in tensor `t`");
  EXPECT_FAILS(readGguf({}, {tensor("t", {1}, kF32, ~uint64_t{31})}), "cut short in tensor `t`");
  EXPECT_FAILS(readGguf({}, {tensor("t", {kHuge, kHuge}, kF32, 0)}), "is too large");
  EXPECT_FAILS(readGguf({}, {tensor("t", {16, 2}, kQ8, 0)}), "Q8_0 keeps them in blocks of 32");
  EXPECT_FAILS(readGguf({}, {tensor("t", {9}, kF32, 0), tensor("u", {1}, kF32, 32)}),
               "`u` overlaps another");
  EXPECT_FAILS(readGguf({}, {tensor("t", {1}, kF32, 0), tensor("t", {1}, kF32, 32)}), "`t` twice");
  EXPECT_FAILS(readGguf({}, {tensor("t", {32}, kQ4, 0)}), "`t` has the type Q4_0, which cannot");
  EXPECT_FAILS(readGguf({}, {tensor("t", {32}, 999, 0)}), "`t` has the unknown type 999");
}

TEST_F(PublishedWeights, GgufIsRefusedWhereverItIsCutAndInOtherVersions) {
  const std::string whole = gguf::sample();
  for (size_t length = 4; length < whole.size(); ++length)
    EXPECT_FAILS(read(put("g", whole.substr(0, length))), "g is cut short");
  EXPECT_FAILS(read(put("g", "GGUF" + bytesOf<uint32_t>({1}))), "of version 1");
  EXPECT_FAILS(read(put("g", "GGUF" + bytesOf<uint32_t>({3 << 24}))), "big-endian");
}

} // namespace
} // namespace voltaic::rt
