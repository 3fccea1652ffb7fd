#include "runtime/formats/Listing.h"

#include "runtime/formats/Formats.h"
#include "runtime/support/Buffer.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "runtime/support/Processor.h"
#include "runtime/support/Text.h"

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <set>

namespace voltaic::rt {
namespace {

using Paths = std::vector<fs::path>;

bool isShardIndex(const fs::path &file) {
  return equalsIgnoringCase(file.extension().string(), ".json");
}

/// The shards that a name such as `model-00002-of-00003.gguf` belongs with, or just that file.
Paths siblingShards(const fs::path &file) {
  constexpr size_t kDigits = 5;
  constexpr std::string_view kOf = "-of-";
  const std::string stem = file.stem().string();
  const size_t of = stem.rfind(kOf);
  if (of == std::string::npos || of < kDigits || stem.size() != of + kOf.size() + kDigits)
    return {file};
  const unsigned number = parseNumber<unsigned>(stem.substr(of - kDigits, kDigits)).value_or(0);
  const unsigned count = parseNumber<unsigned>(stem.substr(of + kOf.size())).value_or(0);
  if (number < 1 || number > count)
    return {file};
  Paths shards;
  for (unsigned shard = 1; shard <= count; ++shard)
    shards.push_back(file.parent_path() / fmt::format("{}{:05}{}{}", stem.substr(0, of - kDigits),
                                                      shard, stem.substr(of),
                                                      file.extension().string()));
  return shards;
}

Paths indexedShards(const fs::path &index) {
  if (File(index, "rb").size() > kMaxWeightsHeaderBytes)
    fail("{} is too large for an index of shards", index.string());
  const auto content = parseJson<nlohmann::json>(readFile(index));
  if (!content.contains("weight_map") || !content["weight_map"].is_object() ||
      content["weight_map"].empty())
    fail("{} is not an index of shards, which is JSON with a `weight_map`", index.string());
  std::set<fs::path> shards;
  for (const auto &item : content["weight_map"].items()) {
    const fs::path name = item.value().is_string() ? item.value().get<std::string>() : "";
    if (name.empty() || name != name.filename())
      fail("{} must name a file in its own folder for tensor {}", index.string(),
           excerpt(item.key()));
    shards.insert(index.parent_path() / name);
  }
  return {shards.begin(), shards.end()};
}

fs::path weightsInFolder(const fs::path &folder) {
  for (const char *name : {"model.safetensors", "model.safetensors.index.json"})
    if (fs::exists(folder / name))
      return folder / name;
  std::set<fs::path> models;
  for (const fs::path &file : fs::directory_iterator(folder))
    if (const std::string type = toLowerCase(file.extension().string());
        type == ".safetensors" || type == ".gguf")
      models.insert(siblingShards(file).front().filename());
  if (models.size() == 1)
    return folder / *models.begin();
  if (!models.empty())
    fail("the folder {} holds several models' weights; name one of {}", folder.string(),
         fmt::join(std::vector<std::string>(models.begin(), models.end()), ", "));
  // A pickle is returned too, because the error for reading it explains how to convert it.
  for (const char *name : {"pytorch_model.bin", "pytorch_model.bin.index.json"})
    if (fs::exists(folder / name))
      return folder / name;
  fail("the folder {} holds no .safetensors or .gguf file", folder.string());
}

void requireAllGgufShards(const Listing &listing) {
  const auto stated = listing.metadata.find("split.count");
  const double *count =
      stated == listing.metadata.end() ? nullptr : std::get_if<double>(&stated->second);
  if (count && *count > static_cast<double>(listing.files.size()))
    fail("{} is one of {} shards; their names must end like `-00001-of-{:05}.gguf`",
         listing.files.front().string(), *count, *count);
}

/// Asks for all the pages at once, since a fault for each takes longer than decoding its numbers.
void allocateValues(Tensor &tensor) {
  const size_t bytes = byteSize(tensor.type, tensor.shape);
  tensor.bytes.reserve(bytes);
  void *start = tensor.bytes.data();
  if (size_t length = bytes; std::align(getpagesize(), 1, start, length))
    madvise(start, length, MADV_POPULATE_WRITE);
  tensor.bytes.resize(bytes);
}

void readListedValues(File &file, const NumberFormat &format, Tensor &tensor) {
  constexpr size_t kBlocksAtOnce = 1 << 14;
  allocateValues(tensor);
  std::vector<uint8_t> blocks;
  for (size_t first = 0; first < tensor.size(); first += kBlocksAtOnce * format.blockElements) {
    const size_t count = std::min(tensor.size() - first, kBlocksAtOnce * format.blockElements);
    blocks.resize(count / format.blockElements * format.blockBytes);
    file.read(blocks.data(), blocks.size());
    if (!format.decode(blocks.data(), count, &tensor.bytes[first * schema::sizeOf(tensor.type)]))
      fail("{}: tensor {} holds a number beyond the range of {}", file.path().string(),
           excerpt(tensor.name), schema::EnumNameDType(tensor.type));
  }
}

} // namespace

Weights Listing::outline() const {
  Weights weights;
  for (const ListedTensor &listed : tensors)
    weights.push_back(listed.tensor);
  return weights;
}

Paths weightFilesOf(const fs::path &path) {
  std::error_code absent;
  const fs::path file = fs::is_directory(path, absent) ? weightsInFolder(path) : path;
  return isShardIndex(file) ? indexedShards(file) : siblingShards(file);
}

Listing listWeights(const fs::path &path) {
  Listing whole;
  for (const fs::path &file : weightFilesOf(path)) {
    Listing part = startsWith(file, kGgufMagic) ? listGguf(file) : listSafetensors(file);
    for (ListedTensor &listed : part.tensors)
      whole.tensors.emplace_back(std::move(listed)).file = whole.files.size();
    whole.files.push_back(file);
    whole.isGguf = part.isGguf;
    whole.metadata.merge(part.metadata);
  }
  requireAllGgufShards(whole);

  const auto nameOf = [](const ListedTensor &listed) -> auto & { return listed.tensor.name; };
  std::ranges::sort(whole.tensors, {}, nameOf);
  if (const auto twice = std::ranges::adjacent_find(whole.tensors, {}, nameOf);
      twice != whole.tensors.end())
    fail("{} holds tensor {} twice", path.string(), excerpt(twice->tensor.name));
  return whole;
}

void requireReadable(const Listing &listing) {
  for (const ListedTensor &listed : listing.tensors)
    if (!listed.format->decode)
      fail("{}: tensor {} has the type {}, which cannot be read; {}",
           listing.files[listed.file].string(), excerpt(listed.tensor.name), listed.format->name,
           listing.isGguf ? "take the model's Q8_0, F16 or BF16 file, or make one with llama.cpp: "
                            "`llama-quantize --allow-requantize IN.gguf OUT.gguf Q8_0`"
                          : "convert it to F32, F16 or BF16");
}

Weights readListed(const Listing &listing) {
  requireReadable(listing);
  uint64_t bytes = 0;
  for (const ListedTensor &listed : listing.tensors)
    bytes += byteSize(listed.tensor.type, listed.tensor.shape);
  requireMemory(bytes, listing.files.front().string());

  Weights weights = listing.outline();
  std::vector<std::exception_ptr> faults(weights.size());
  std::atomic<size_t> next = 0;
  const auto readSome = [&] {
    for (size_t index = next++; index < weights.size(); index = next++) {
      const ListedTensor &listed = listing.tensors[index];
      try {
        File file(listing.files[listed.file], "rb");
        file.seek(listed.offset);
        readListedValues(file, *listed.format, weights[index]);
      } catch (...) {
        faults[index] = std::current_exception();
        next = weights.size();
      }
    }
  };
  constexpr uint64_t kMinBytesOfThread = uint64_t{32} << 20;
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 < bytes / kMinBytesOfThread &&
         std::ssize(helpers) + 1 < defaultThreadCount())
    helpers.push_back(std::async(readSome));
  readSome();
  helpers.clear();
  // The tensors are begun in order, so the first fault is the same on any number of threads.
  for (const std::exception_ptr &fault : faults)
    if (fault)
      std::rethrow_exception(fault);
  return weights;
}

} // namespace voltaic::rt
