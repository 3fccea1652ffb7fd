#include "test/fuzz/ArrayChecks.h"

#include "runtime/data/Outputs.h"
#include "runtime/exec/Artifact.h"
#include "runtime/formats/ArrayFile.h"
#include "test/fuzz/MemoryFile.h"

#include <zlib.h>

namespace voltaic::fuzz {
namespace {

struct Content {
  std::vector<int64_t> shape;
  size_t type;
  bool isBool;
  std::string bytes = {};

  bool operator==(const Content &) const = default;
};

Content contentOf(const rt::Array &array) {
  Content content{array.shape, array.values.index(), array.isBool};
  array.forEachBlock([&](std::span<const std::byte> block) {
    content.bytes.append(reinterpret_cast<const char *>(block.data()), block.size());
  });
  return content;
}

std::optional<Content> read(const MemoryFile &file, bool mapped = false) {
  setenv("VOLTAIC_ARRAY_MIB", mapped ? "0" : "", 1);
  const auto array = file.tryTo(rt::readArray);
  return array ? std::optional(contentOf(*array)) : std::nullopt;
}

} // namespace

std::string gzip(std::string_view bytes) {
  // The smallest window and tables, since setting them up is most of the work.
  constexpr int kGzipWithSmallestWindow = 16 + 9;
  z_stream stream{};
  deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWithSmallestWindow, 1, Z_DEFAULT_STRATEGY);
  std::string plain(bytes), packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef *>(plain.data());
  stream.avail_in = plain.size();
  stream.next_out = reinterpret_cast<Bytef *>(packed.data());
  stream.avail_out = packed.size();
  require(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib packs the input");
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

bool acceptsArray(std::string_view bytes) {
  const MemoryFile file(bytes);
  const std::optional<Content> content = read(file);
  require(read(file, /*mapped=*/true) == content, "mapping changes nothing");
  if (!bytes.starts_with("\x1F\x8B"))
    require(read(MemoryFile(gzip(bytes))) == content, "gzip changes nothing");
  if (!content)
    return false;

  unsetenv("VOLTAIC_ARRAY_MIB");
  const rt::Array array = rt::readArray(file.path);
  require(array.size() == rt::elementCount(array.shape), "the numbers fill the shape");
  require(rt::readArrayShape(file.path) == array.shape, "the header alone gives the shape");
  const MemoryFile saved;
  rt::writeNpy(saved.path, array);
  require(read(saved) == content, "the array survives being saved");
  return true;
}

} // namespace voltaic::fuzz
