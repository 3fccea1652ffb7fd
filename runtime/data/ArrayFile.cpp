#include "runtime/data/ArrayFile.h"

#include "runtime/core/Buffer.h"
#include "runtime/core/Error.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"

#include <zlib.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <map>

namespace voltaic::rt {
namespace {

constexpr int64_t kMostElements = INT32_MAX;
constexpr size_t kMostAxes = 8;
constexpr uint32_t kLongestHeader = 1 << 16;
constexpr size_t kBlockElements = size_t{1} << 17;

/// As NumPy names it.
struct NumberType {
  /// `b`, `i`, `u` or `f`.
  char kind = 'u';
  size_t bytes = 1;
  bool bigEndian = true;
};

double fromHalf(uint64_t bits) {
  const auto exponent = static_cast<int>(bits >> 10 & 31);
  const auto fraction = static_cast<double>(bits & 1023);
  const double size = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                      : exponent == 0 ? std::ldexp(fraction, -24)
                                      : std::ldexp(fraction + 1024, exponent - 25);
  return (bits >> 15) != 0 ? -size : size;
}

double decode(const uint8_t *bytes, NumberType type) {
  uint64_t bits = 0;
  for (size_t index = 0; index < type.bytes; ++index)
    bits = bits << 8 | bytes[type.bigEndian ? index : type.bytes - 1 - index];
  const size_t unused = 64 - 8 * type.bytes;
  if (type.kind == 'i')
    return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  if (type.kind != 'f')
    return static_cast<double>(type.kind == 'b' ? bits != 0 : bits);
  if (type.bytes == 2)
    return fromHalf(bits);
  return type.bytes == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                         : std::bit_cast<double>(bits);
}

template <typename T>
std::vector<T> toRowMajor(const std::vector<T> &columnMajor, const std::vector<int64_t> &shape) {
  std::vector<T> values(columnMajor.size());
  for (size_t source = 0; source < values.size(); ++source) {
    size_t rest = source;
    size_t target = 0;
    for (const size_t extent : shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    values[target] = columnMajor[source];
  }
  return values;
}

/// The text after `'key':` in an NPY header, which is a Python dictionary.
std::string_view valueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
}

class ArrayReader {
public:
  explicit ArrayReader(const std::filesystem::path &file)
      : name(file.string()), stream(gzopen(file.c_str(), "rb"), gzclose) {
    if (!stream)
      fail("cannot read {}: {}", name, std::strerror(errno));
    gzbuffer(stream.get(), 1U << 17);
    std::string magic(4, ' ');
    read(magic.data(), magic.size());
    if (kNpyMagic.starts_with(magic))
      readNpyHeader();
    else if (magic[0] == 0 && magic[1] == 0 && magic[3] != 0)
      readIdxHeader(magic[2], magic[3]);
    else if (magic.starts_with("PK"))
      fail("{} is a zip archive, such as `np.savez` writes; save each array with `np.save`", name);
    else
      fail("{} is not an NPY or IDX file", name);
    checkShape();
  }

  Array readBody() {
    Array array{shape, {}, false, type.kind == 'b'};
    if (type.kind == 'f')
      array.values = readValues<float>();
    else if (type.bytes == 1 && type.kind != 'i')
      array.values = readValues<uint8_t>();
    else
      array.values = readValues<int32_t>();
    // Reading to the end is also what checks a gzip file's checksum.
    if (uint8_t extra = 0; read(&extra, 1))
      fail("{} has more bytes than its shape {} needs", name, showShape(shape));
    return array;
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

  uint32_t readCount(size_t bytes, bool bigEndian) {
    std::array<uint8_t, 4> raw{};
    if (!read(raw.data(), bytes))
      fail("{} is cut short", name);
    return static_cast<uint32_t>(decode(raw.data(), {'u', bytes, bigEndian}));
  }

  void readIdxHeader(uint8_t code, uint8_t axes) {
    const std::map<uint8_t, NumberType> types{{0x08, {'u', 1}}, {0x09, {'i', 1}}, {0x0B, {'i', 2}},
                                              {0x0C, {'i', 4}}, {0x0D, {'f', 4}}, {0x0E, {'f', 8}}};
    if (!types.contains(code))
      fail("{} is not an NPY or IDX file", name);
    type = types.at(code);
    for (int axis = 0; axis < axes; ++axis)
      shape.push_back(readCount(4, true));
  }

  void readNpyHeader() {
    std::string rest(4, ' ');
    if (!read(rest.data(), rest.size()) || !rest.starts_with("PY") || rest[2] < 1 || rest[2] > 3)
      fail("{} is not an NPY file of version 1, 2 or 3", name);
    const uint32_t length = readCount(rest[2] == 1 ? 2 : 4, false);
    std::string header(std::min(length, kLongestHeader), ' ');
    if (length > kLongestHeader || !read(header.data(), length))
      fail("{} is cut short or damaged in its header", name);
    parseNpyType(valueOf(header, "descr"));
    const std::string_view order = valueOf(header, "fortran_order");
    isColumnMajor = order.starts_with("True");
    std::string_view sizes = valueOf(header, "shape");
    if (!sizes.starts_with('(') || !(isColumnMajor || order.starts_with("False")))
      fail("{} has a damaged header", name);
    for (sizes = trim(sizes.substr(1, sizes.find(')') - 1)); !sizes.empty();) {
      const std::string_view item = sizes.substr(0, sizes.find(','));
      // Python 2 wrote `3L`.
      const auto extent = parseNumber<uint32_t>(trim(item, " L"));
      if (!extent)
        fail("{} has the size {} in its header", name, excerpt(item));
      shape.push_back(*extent);
      sizes = trim(sizes.substr(std::min(item.size() + 1, sizes.size())));
    }
  }

  void parseNpyType(std::string_view text) {
    text = trim(text.substr(0, text.find_first_of(",}")), "'\" ");
    const std::string_view code = trim(text, "<>|=");
    for (std::string_view known :
         {"b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"}) {
      if (code == known) {
        type = {code[0], static_cast<size_t>(code[1] - '0'), text[0] == '>'};
        return;
      }
    }
    fail("{} has the dtype {}; convert it to floats, integers or bools with `astype`", name,
         excerpt(text));
  }

  void checkShape() {
    if (shape.size() > kMostAxes)
      fail("{} has {} axes, more than the limit of {}", name, shape.size(), kMostAxes);
    for (const int64_t extent : shape) {
      if (extent == 0)
        fail("{} is empty: its shape is {}", name, showShape(shape));
      size *= extent;
      if (size > kMostElements)
        fail("{} claims the shape {}, more than the limit of 2^31 - 1 numbers", name,
             showShape(shape));
    }
  }

  template <typename T>
  T narrow(double value, size_t index) const {
    constexpr bool kIsFloat = std::is_same_v<T, float>;
    if (kIsFloat ? std::isfinite(static_cast<float>(value))
                 : value >= INT32_MIN && value <= INT32_MAX)
      return static_cast<T>(value);
    const size_t rows = shape.empty() ? 1 : shape[0];
    fail("{}: row {} has {}, which is not a {}", name,
         (isColumnMajor ? index % rows : index / (size / rows)) + 1, value,
         kIsFloat ? "finite 32-bit number" : "32-bit integer; save such numbers as floats");
  }

  template <typename T>
  std::vector<T> readValues() {
    requireMemory(size * sizeof(T), name);
    std::vector<T> values;
    // Reserving touches no page, so a header that overstates the size costs nothing.
    values.reserve(size);
    std::vector<uint8_t> block(kBlockElements * type.bytes);
    while (std::ssize(values) < size) {
      const size_t count = std::min(kBlockElements, size - values.size());
      if (!read(block.data(), count * type.bytes))
        fail("{} is cut short: its header promises the shape {}", name, showShape(shape));
      if (type.kind == 'u' && type.bytes == 1)
        values.insert(values.end(), block.data(), block.data() + count);
      else
        for (size_t index = 0; index < count; ++index)
          values.push_back(narrow<T>(decode(&block[index * type.bytes], type), values.size()));
    }
    return isColumnMajor ? toRowMajor(values, shape) : std::move(values);
  }

  std::string name;
  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream;
  NumberType type;
  bool isColumnMajor = false;
  int64_t size = 1;
};

} // namespace

Array readArray(const std::filesystem::path &file) { return ArrayReader(file).readBody(); }

std::vector<int64_t> readArrayShape(const std::filesystem::path &file) {
  return ArrayReader(file).shape;
}

bool namesArray(const std::filesystem::path &file) {
  const std::string extension = (file.extension() == ".gz" ? file.stem() : file).extension();
  return equalsIgnoringCase(extension, ".npy") || extension == ".npz" ||
         extension.starts_with(".idx") ||
         file.filename().string().find("-idx") != std::string::npos;
}

} // namespace voltaic::rt
