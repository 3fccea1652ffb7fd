#include "runtime/formats/Formats.h"
#include "runtime/formats/Masks.h"
#include "runtime/support/Bytes.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"

#include <fmt/format.h>

#include <algorithm>

namespace voltaic::rt {
namespace {

using nlohmann::json;
using schema::DType;

constexpr const char *kMetadata = "__metadata__";
constexpr const char *kWeightsVersionKey = "voltaic_weights_version";
constexpr const char *kWeightsVersion = "1";
constexpr const char *kPreprocessing = "voltaic_encoding";

struct Entry {
  ListedTensor listed;
  std::array<uint64_t, 2> offsets{};
};

Entry parseEntry(const std::string &name, const json &description) {
  Entry entry;
  Tensor &tensor = entry.listed.tensor;
  tensor.name = name;
  const auto type = description.at("dtype").get<std::string>();
  entry.listed.format = findSafetensorsFormat(type);
  if (!entry.listed.format)
    fail("it has the type {}; convert it to F32, F16 or BF16", excerpt(type));
  tensor.type = entry.listed.format->type;

  for (const char *field : {"shape", "data_offsets"})
    if (!std::ranges::all_of(description.at(field), &json::is_number_unsigned))
      fail("its `{}` is not a list of whole numbers", field);
  if (description.at("data_offsets").size() != entry.offsets.size())
    fail("its `data_offsets` is not a pair");
  description.at("shape").get_to(tensor.shape);
  description.at("data_offsets").get_to(entry.offsets);
  const uint64_t bytes = entry.listed.format->bytesFor(tensor.shape);
  if (entry.offsets[1] < entry.offsets[0] || entry.offsets[1] - entry.offsets[0] != bytes)
    fail("its shape [{}] needs {} bytes, but its offsets are {} and {}",
         fmt::join(tensor.shape, ", "), bytes, entry.offsets[0], entry.offsets[1]);
  return entry;
}

/// Throws for a file that is not safetensors, and says what it is if its first bytes show that.
[[noreturn]] void refuseOtherFormat(const std::filesystem::path &path) {
  const std::string name = path.string();
  // `torch.save` writes a zip archive around a pickle, and once wrote the bare pickle.
  for (const char *magic : {"PK\3\4", "\x80\2", "\x80\3", "\x80\4", "\x80\5"})
    if (startsWith(path, magic))
      fail("{} is a pickle or a zip archive, as `torch.save` writes. A pickle can run code, so it "
           "is not read. Convert its `state_dict` to safetensors, with an index such as "
           "`['model']` before `.items()` if the file holds more:\n  python -c \"import sys, "
           "torch, safetensors.torch as s; s.save_file({{k: v.clone().contiguous() for k, v in "
           "torch.load(sys.argv[1], 'cpu', weights_only=True).items()}}, sys.argv[2])\" IN.pt "
           "OUT.safetensors",
           name);
  if (startsWith(path, "version https://git-lfs"))
    fail("{} is only Git LFS's pointer to the weights; fetch them with `git lfs pull`", name);
  fail("{} is not a safetensors file, a GGUF file, a checkpoint or a Volta weights file", name);
}

json readHeader(File &file) {
  const std::string name = file.path().string();
  const uint64_t length = file.size() > sizeof(uint64_t) ? file.read<uint64_t>() : 0;
  if (length == 0 || length > kMaxWeightsHeaderBytes || file.read<char>() != '{')
    refuseOtherFormat(file.path());
  if (length > file.size() - sizeof length)
    fail("{} is cut short: its header claims {} bytes", name, length);
  std::string text(length, '{');
  file.read(text.data() + 1, length - 1);
  json header = parseJson<json>(text);
  if (!header.is_object())
    fail("{} is damaged: its header is not JSON, or nests more than {} deep", name, kMaxJsonDepth);
  return header;
}

std::vector<Entry> readEntries(File &file) {
  const std::string name = file.path().string();
  const json header = readHeader(file);
  for (const auto &[what, key, known] : {std::tuple("weights", kWeightsVersionKey, kWeightsVersion),
                                         {"masks", kMasksVersionKey, kMasksVersion}})
    if (const json::json_pointer version(fmt::format("/{}/{}", kMetadata, key));
        header.contains(version) && header[version] != known)
      fail("{} has {} of version {}, but this program reads version {}; use a later Voltaic", name,
           what, excerpt(header[version].dump()), known);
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

} // namespace

Listing listSafetensors(const std::filesystem::path &path) {
  File file(path, "rb");
  std::vector<Entry> entries = readEntries(file);
  std::ranges::sort(entries, {}, &Entry::offsets);
  const uint64_t start = file.position();
  const uint64_t available = file.size() - start;
  uint64_t position = 0;
  Listing listing{{path}, {}};
  for (Entry &entry : entries) {
    const std::string &name = entry.listed.tensor.name;
    if (entry.offsets[0] != position)
      fail("{}: tensor {} starts at byte {}, but the one before it ends at {}", path.string(),
           excerpt(name), entry.offsets[0], position);
    entry.listed.offset = start + position;
    position = entry.offsets[1];
    if (position > available)
      fail("{} is cut short in tensor {}", path.string(), excerpt(name));
    listing.tensors.push_back(std::move(entry.listed));
  }
  if (position != available)
    fail("{} has {} bytes after its last tensor", path.string(), available - position);
  return listing;
}

Weights readSafetensors(const std::filesystem::path &path) {
  return readListed(listSafetensors(path));
}

std::string readSafetensorsPreprocessing(const std::filesystem::path &path) {
  File file(path, "rb");
  json metadata = readHeader(file)[kMetadata];
  return metadata.is_object() && metadata[kPreprocessing].is_string()
             ? metadata[kPreprocessing].get<std::string>()
             : "";
}

void writeSafetensors(const std::filesystem::path &path, const Weights &weights,
                      const std::string &preprocessing) {
  AtomicFile file(path);
  writeSafetensors(file, weights, preprocessing, [](size_t) {});
  file.commit();
}

void writeSafetensors(File &file, const Weights &weights, const std::string &preprocessing,
                      const std::function<void(size_t)> &onWritten) {
  // transformers and accelerate refuse metadata that does not name a framework's layout.
  json header = {{kMetadata, {{"format", "pt"}, {kWeightsVersionKey, kWeightsVersion}}}};
  if (!preprocessing.empty())
    header[kMetadata][kPreprocessing] = preprocessing;
  if (!maskedNames(weights).empty())
    header[kMetadata][kMasksVersionKey] = kMasksVersion;
  uint64_t offset = 0;
  for (const Tensor &tensor : weights) {
    const NumberFormat &format = safetensorsFormatOf(tensor.type);
    const uint64_t end = offset + tensor.size() * format.blockBytes;
    header[tensor.name] = {
        {"dtype", format.name}, {"shape", tensor.shape}, {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  // Readers that map the file want the values aligned.
  text.resize(roundUp(text.size(), 8), ' ');

  const uint64_t length = text.size();
  file.write(&length, sizeof length);
  file.write(text);
  for (size_t index = 0; index < weights.size(); ++index) {
    const Tensor &tensor = weights[index];
    if (tensor.type == DType::Bool)
      file.write(std::string(tensor.as<int32_t>().begin(), tensor.as<int32_t>().end()));
    else
      file.write(tensor.bytes.data(), tensor.bytes.size());
    onWritten(index);
  }
}

} // namespace voltaic::rt
