// Reads GGUF: a header of typed metadata and tensor descriptions, and then the aligned values.
#include "runtime/formats/Formats.h"
#include "runtime/support/Bytes.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"

#include <algorithm>
#include <bit>
#include <optional>

namespace voltaic::rt {
namespace {

class GgufHeader {
public:
  explicit GgufHeader(const std::filesystem::path &path)
      : file(path, "rb"), name(path.string()), size(file.size()) {}

  Listing list() {
    take<uint32_t>(); // The magic.
    checkVersion(take<uint32_t>());
    const auto tensorCount = take<uint64_t>();
    Listing listing{{file.path()}, {}, /*isGguf=*/true};
    for (auto left = take<uint64_t>(); left > 0; --left) {
      std::string key = takeText();
      if (auto value = takeValue(take<Type>(), 0))
        if (!listing.metadata.try_emplace(key, std::move(*value)).second)
          fail("{} is damaged: it has the key {} twice", name, excerpt(key));
    }
    for (uint64_t left = tensorCount; left > 0; --left)
      listing.tensors.push_back(takeTensor());
    placeValues(listing.tensors, alignmentOf(listing.metadata));
    return listing;
  }

private:
  enum class Type : uint32_t { U8, I8, U16, I16, U32, I32, F32, Bool, Text, Array, U64, I64, F64 };

  static constexpr int kMaxArrayDepth = 8;
  static constexpr uint32_t kMaxAxes = 8;
  static constexpr uint64_t kDefaultAlignment = 32;

  /// Moves past `bytes`, once it is known that the header can hold them.
  void claim(uint64_t bytes) {
    if (bytes > size - position)
      fail("{} is cut short in its header", name);
    position += bytes;
    if (position > kMaxWeightsHeaderBytes)
      fail("{} has a header of more than {} bytes", name, kMaxWeightsHeaderBytes);
  }

  template <typename T>
  T take() {
    claim(sizeof(T));
    return file.read<T>();
  }

  std::string takeText() {
    const auto length = take<uint64_t>();
    claim(length);
    std::string text(length, '\0');
    file.read(text.data(), length);
    return text;
  }

  void checkVersion(uint32_t version) const {
    if (version != 0 && version % 0x10000 == 0)
      fail("{} is a big-endian GGUF file; convert it with `gguf-convert-endian FILE little`", name);
    // Version 3 only adds big-endian files. Version 1 had counts of 32 bits.
    if (version != 2 && version != 3)
      fail("{} is a GGUF file of version {}, but only versions 2 and 3 can be read", name, version);
  }

  /// Skips an array, which is most often the tokenizer's, and returns nothing for it.
  std::optional<Metadata::mapped_type> takeValue(Type type, int depth) {
    const auto number = [this]<typename T>(T) { return static_cast<double>(take<T>()); };
    switch (type) {
    case Type::U8:
    case Type::Bool:
      return number(uint8_t{});
    case Type::I8:
      return number(int8_t{});
    case Type::U16:
      return number(uint16_t{});
    case Type::I16:
      return number(int16_t{});
    case Type::U32:
      return number(uint32_t{});
    case Type::I32:
      return number(int32_t{});
    case Type::U64:
      return number(uint64_t{});
    case Type::I64:
      return number(int64_t{});
    case Type::F32:
      return number(float{});
    case Type::F64:
      return number(double{});
    case Type::Text:
      return takeText();
    case Type::Array:
      skipArray(depth + 1);
      return std::nullopt;
    }
    fail("{} is damaged: its metadata has a value of the unknown type {}", name,
         static_cast<uint32_t>(type));
  }

  void skipArray(int depth) {
    if (depth > kMaxArrayDepth)
      fail("{} is damaged: its arrays nest more than {} deep", name, kMaxArrayDepth);
    const auto type = take<Type>();
    for (auto left = take<uint64_t>(); left > 0; --left)
      takeValue(type, depth);
  }

  /// The result's offset counts from the first value, until `placeValues` makes it absolute.
  ListedTensor takeTensor() {
    ListedTensor listed;
    Tensor &tensor = listed.tensor;
    tensor.name = takeText();
    const auto rank = take<uint32_t>();
    if (rank > kMaxAxes)
      fail("{}: tensor {} has {} axes, and the limit is {}", name, excerpt(tensor.name), rank,
           kMaxAxes);
    // The innermost axis comes first.
    for (uint32_t axis = 0; axis < rank; ++axis)
      tensor.shape.insert(tensor.shape.begin(), take<int64_t>());
    const auto type = take<uint32_t>();
    listed.format = findGgufFormat(type);
    if (!listed.format)
      fail("{}: tensor {} has the unknown type {}; take the model's Q8_0, F16 or BF16 file", name,
           excerpt(tensor.name), type);
    tensor.type = listed.format->type;
    listed.offset = take<uint64_t>();
    return listed;
  }

  uint64_t alignmentOf(const Metadata &metadata) const {
    const auto stated = metadata.find("general.alignment");
    if (stated == metadata.end())
      return kDefaultAlignment;
    const auto *number = std::get_if<double>(&stated->second);
    if (!number || !(*number >= 1 && *number <= UINT32_MAX) ||
        !std::has_single_bit(static_cast<uint32_t>(*number)))
      fail("{} is damaged: its `general.alignment` is not a power of two", name);
    return static_cast<uint64_t>(*number);
  }

  uint64_t bytesOf(const ListedTensor &listed) const {
    try {
      return listed.format->bytesFor(listed.tensor.shape);
    } catch (const Error &error) {
      fail("{}: cannot read tensor {}: {}", name, excerpt(listed.tensor.name), error.what());
    }
  }

  /// Overlapping tensors are refused, since they would let a small file fill any memory.
  void placeValues(std::vector<ListedTensor> &tensors, uint64_t alignment) const {
    const uint64_t start = std::min(roundUp(position, alignment), size);
    std::ranges::sort(tensors, {}, [this](const ListedTensor &listed) {
      return std::pair(listed.offset, bytesOf(listed));
    });
    uint64_t end = 0;
    for (ListedTensor &listed : tensors) {
      if (listed.offset < end || listed.offset % alignment != 0)
        fail("{} is damaged: tensor {} overlaps another, or is not aligned to {} bytes", name,
             excerpt(listed.tensor.name), alignment);
      if (listed.offset > size - start || bytesOf(listed) > size - start - listed.offset)
        fail("{} is cut short in tensor {}", name, excerpt(listed.tensor.name));
      end = listed.offset + bytesOf(listed);
      listed.offset += start;
    }
  }

  File file;
  std::string name;
  uint64_t size;
  uint64_t position = 0;
};

} // namespace

Listing listGguf(const std::filesystem::path &file) { return GgufHeader(file).list(); }

} // namespace voltaic::rt
