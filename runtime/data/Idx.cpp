#include "runtime/data/Idx.h"

#include "runtime/core/Error.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <zlib.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace voltaic::rt {
namespace {

constexpr uint8_t kUnsignedByte = 0x08;
constexpr int64_t kMostBytes = int64_t{1} << 32;
constexpr size_t kBlock = size_t{1} << 20;

class IdxReader {
public:
  explicit IdxReader(const std::filesystem::path &file)
      : name(file.string()), stream(gzopen(file.c_str(), "rb"), gzclose) {
    if (!stream)
      fail("cannot read {}: {}", name, std::strerror(errno));
    gzbuffer(stream.get(), 1U << 17);
    readHeader();
  }

  std::vector<uint8_t> readBody() {
    std::vector<uint8_t> bytes;
    // Reserving touches no page, so a header that overstates the size costs nothing.
    bytes.reserve(size);
    while (bytes.size() < size) {
      const size_t start = bytes.size();
      bytes.resize(std::min(size, start + kBlock));
      if (!read(&bytes[start], bytes.size() - start))
        fail("{} is cut short: its header promises the shape [{}]", name, fmt::join(shape, ", "));
    }
    // Reading to the end is also what checks a gzip file's checksum.
    uint8_t extra = 0;
    if (read(&extra, 1))
      fail("{} has more bytes than its shape [{}] needs", name, fmt::join(shape, ", "));
    return bytes;
  }

  std::vector<int64_t> shape;

private:
  bool read(void *data, size_t bytes) {
    const int count = gzread(stream.get(), data, static_cast<unsigned>(bytes));
    int status = Z_OK;
    const char *cause = gzerror(stream.get(), &status);
    if (status == Z_BUF_ERROR)
      fail("{} is cut short", name);
    if (status != Z_OK)
      fail("cannot read {}", cause);
    return static_cast<size_t>(count) == bytes;
  }

  void readHeader() {
    std::array<uint8_t, 4> magic{};
    if (!read(magic.data(), magic.size()) || magic[0] != 0 || magic[1] != 0 || magic[3] == 0)
      fail("{} is not an IDX file", name);
    if (magic[2] != kUnsignedByte)
      fail("{} holds IDX type {:#04x}, but only unsigned bytes (0x08) are supported", name,
           magic[2]);
    for (int axis = 0; axis < magic[3]; ++axis) {
      uint32_t extent = 0;
      if (!read(&extent, sizeof extent))
        fail("{} is cut short", name);
      size *= shape.emplace_back(ntohl(extent));
      if (size > kMostBytes)
        fail("{} claims more than the limit of {} GiB", name, kMostBytes >> 30);
    }
  }

  std::string name;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream;
  size_t size = 1;
};

} // namespace

IdxArray readIdx(const std::filesystem::path &file) {
  IdxReader reader(file);
  return {reader.shape, reader.readBody()};
}

std::vector<int64_t> readIdxShape(const std::filesystem::path &file) {
  return IdxReader(file).shape;
}

} // namespace voltaic::rt
