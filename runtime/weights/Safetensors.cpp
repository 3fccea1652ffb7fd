#include "runtime/core/Artifact.h"
#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "runtime/support/Console.h"
#include "runtime/support/ParseJson.h"
#include "runtime/weights/Encoding.h"
#include "runtime/weights/Formats.h"
#include "runtime/weights/Masks.h"

#include <fmt/format.h>

#include <algorithm>

namespace voltaic::rt {
namespace {

using nlohmann::json;
using schema::ElementType;

constexpr uint64_t kLongestHeader = 100'000'000;
constexpr const char *kMetadata = "__metadata__";
constexpr const char *kEncoding = "voltaic_encoding";

const char *typeName(ElementType type) {
  if (type == ElementType::Bool)
    return "BOOL";
  return type == ElementType::F32 ? "F32" : "I32";
}

uint64_t elementBytes(ElementType type) { return type == ElementType::Bool ? 1 : 4; }

struct Entry {
  Tensor tensor;
  std::array<uint64_t, 2> offsets{};
};

Entry parseEntry(const std::string &name, const json &description) {
  Entry entry;
  entry.tensor.name = name;
  const auto type = description.at("dtype").get<std::string>();
  const auto &types = schema::EnumValuesElementType();
  const auto *found = std::ranges::find(types, type, typeName);
  if (found == std::end(types))
    fail("it has the type {}; convert it to F32", excerpt(type));
  entry.tensor.type = *found;

  for (const char *field : {"shape", "data_offsets"})
    if (!std::ranges::all_of(description.at(field), &json::is_number_unsigned))
      fail("its `{}` is not a list of whole numbers", field);
  if (description.at("data_offsets").size() != entry.offsets.size())
    fail("its `data_offsets` is not a pair");
  description.at("shape").get_to(entry.tensor.shape);
  description.at("data_offsets").get_to(entry.offsets);
  const uint64_t bytes = elementCount(entry.tensor.shape) * elementBytes(*found);
  if (entry.offsets[1] < entry.offsets[0] || entry.offsets[1] - entry.offsets[0] != bytes)
    fail("its shape [{}] needs {} bytes, but its offsets are {} and {}",
         fmt::join(entry.tensor.shape, ", "), bytes, entry.offsets[0], entry.offsets[1]);
  return entry;
}

json readHeader(File &file) {
  const std::string name = file.path().string();
  const uint64_t length = file.size() > sizeof(uint64_t) ? file.read<uint64_t>() : 0;
  if (length == 0 || length > kLongestHeader || file.read<char>() != '{')
    fail("{} is not a safetensors file, a checkpoint or a Volta weights file", name);
  if (length > file.size() - sizeof length)
    fail("{} is cut short: its header claims {} bytes", name, length);
  std::string text(length, '{');
  file.read(text.data() + 1, length - 1);
  json header = parseJson<json>(text);
  if (!header.is_object())
    fail("{} is damaged: its header is not JSON, or nests more than {} deep", name, kDeepestJson);
  return header;
}

std::vector<Entry> readEntries(File &file) {
  const std::string name = file.path().string();
  const json header = readHeader(file);
  if (const json::json_pointer version(fmt::format("/{}/{}", kMetadata, kMasksVersionKey));
      header.contains(version) && header[version] != kMasksVersion)
    fail("{} has masks of version {}, but this program reads version {}; use a later Voltaic", name,
         excerpt(header[version].dump()), kMasksVersion);
  std::vector<Entry> entries;
  for (const auto &item : header.items()) {
    try {
      if (item.key() != kMetadata)
        entries.push_back(parseEntry(item.key(), item.value()));
    } catch (const Error &error) {
      fail("{}: cannot read tensor {}: {}", name, excerpt(item.key()), error.what());
    } catch (const json::exception &) {
      fail("{}: tensor {} lacks a proper `dtype`, `shape` or `data_offsets`", name,
           excerpt(item.key()));
    }
  }
  return entries;
}

void readValues(File &file, Tensor &tensor) {
  tensor.words.resize(elementCount(tensor.shape));
  if (tensor.type != ElementType::Bool)
    file.read(tensor.words.data(), tensor.words.size() * sizeof(uint32_t));
  else
    for (uint32_t &word : tensor.words)
      word = file.read<uint8_t>() != 0;
}

} // namespace

Weights readSafetensors(const std::filesystem::path &path) {
  File file(path, "rb");
  std::vector<Entry> entries = readEntries(file);
  std::ranges::sort(entries, {}, &Entry::offsets);
  const uint64_t available = file.size() - file.position();
  uint64_t position = 0;
  Weights weights;
  for (Entry &entry : entries) {
    if (entry.offsets[0] != position)
      fail("{}: tensor {} starts at byte {}, but the one before it ends at {}", path.string(),
           excerpt(entry.tensor.name), entry.offsets[0], position);
    position = entry.offsets[1];
    if (position > available)
      fail("{} is cut short in tensor {}", path.string(), excerpt(entry.tensor.name));
    readValues(file, entry.tensor);
    weights.push_back(std::move(entry.tensor));
  }
  if (position != available)
    fail("{} has {} bytes after its last tensor", path.string(), available - position);
  return weights;
}

std::string readSafetensorsEncoding(const std::filesystem::path &path) {
  File file(path, "rb");
  json metadata = readHeader(file)[kMetadata];
  return metadata.is_object() && metadata[kEncoding].is_string()
             ? metadata[kEncoding].get<std::string>()
             : "";
}

void writeWeights(const std::filesystem::path &path, const Weights &weights,
                  const schema::EncodingT &encoding) {
  json header = {{kMetadata, {{"voltaic_weights_version", "1"}}}};
  if (const std::string text = encodingToText(encoding); !text.empty())
    header[kMetadata][kEncoding] = text;
  if (!maskedNames(weights).empty())
    header[kMetadata][kMasksVersionKey] = kMasksVersion;
  uint64_t offset = 0;
  for (const Tensor &tensor : weights) {
    const uint64_t end = offset + tensor.words.size() * elementBytes(tensor.type);
    header[tensor.name] = {
        {"dtype", typeName(tensor.type)}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  // Readers that map the file want the values aligned.
  text.resize((text.size() + 7) / 8 * 8, ' ');

  AtomicFile file(path);
  const uint64_t length = text.size();
  file.write(&length, sizeof length);
  file.write(text);
  for (const Tensor &tensor : weights) {
    if (tensor.type == ElementType::Bool)
      file.write(std::string(tensor.words.begin(), tensor.words.end()));
    else
      file.write(tensor.words.data(), tensor.words.size() * sizeof(uint32_t));
  }
  file.commit();
}

} // namespace voltaic::rt
