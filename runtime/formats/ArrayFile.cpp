#include "runtime/formats/ArrayFile.h"

#include "runtime/formats/MappedFile.h"
#include "runtime/support/Buffer.h"
#include "runtime/support/Console.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/Half.h"
#include "runtime/support/Text.h"

#include <zlib.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>

namespace voltaic::rt {
namespace {

constexpr int64_t kMaxElements = int64_t{1} << 40;
constexpr size_t kMaxAxes = 8;
constexpr uint32_t kMaxHeaderBytes = 1 << 16;
/// No stream of the deflate format unpacks to more than this many times its size.
constexpr uint64_t kMaxExpansion = 1032;

/// An array that is larger than this stays in its file, if it can be mapped.
uint64_t maxResidentBytes() {
  const std::string given = environmentValue("VOLTAIC_ARRAY_MIB");
  const auto mebibytes = given.empty() ? 1024 : parseNumber<uint32_t>(given);
  if (!mebibytes)
    fail("VOLTAIC_ARRAY_MIB is {}, but must be a whole number of MiB", excerpt(given));
  return uint64_t{*mebibytes} << 20;
}

/// A number that is not finite in f32, or is beyond i32.
struct OutOfRange {
  int64_t index;
  double value;
};

/// A type in which array files hold numbers.
struct StoredType {
  /// NumPy's name for the type, such as `f4`.
  std::string_view code;
  size_t bytes;
  /// An empty vector of the type that such numbers are converted to.
  Array::Values values;
  /// Converts `count` numbers, and stops at the first that is out of range.
  std::optional<OutOfRange> (*convert)(const uint8_t *from, bool bigEndian, int64_t count,
                                       void *to);

  bool mayBeOutOfRange() const { return code[0] == 'f' || bytes >= 4; }
};

struct Bool {
  explicit operator double() const { return byte != 0 ? 1 : 0; }

  uint8_t byte;
};

template <typename From, typename To>
std::optional<OutOfRange> convert(const uint8_t *from, bool bigEndian, int64_t count, void *to) {
  for (int64_t index = 0; index < count; ++index) {
    std::array<uint8_t, sizeof(From)> raw;
    std::memcpy(raw.data(), from + index * sizeof raw, sizeof raw);
    if (bigEndian)
      std::ranges::reverse(raw);
    const auto value = static_cast<double>(std::bit_cast<From>(raw));
    if (std::is_same_v<To, float> ? !std::isfinite(static_cast<float>(value))
                                  : value < INT32_MIN || value > INT32_MAX)
      return OutOfRange{index, value};
    static_cast<To *>(to)[index] = static_cast<To>(value);
  }
  return std::nullopt;
}

template <typename From, typename To>
StoredType storedAs(std::string_view code) {
  return {code, sizeof(From), std::vector<To>(), convert<From, To>};
}

/// Returns null for an unknown code.
const StoredType *findStoredType(std::string_view code) {
  static const std::array types{
      storedAs<Bool, uint8_t>("b1"),     storedAs<int8_t, int32_t>("i1"),
      storedAs<int16_t, int32_t>("i2"),  storedAs<int32_t, int32_t>("i4"),
      storedAs<int64_t, int32_t>("i8"),  storedAs<uint8_t, uint8_t>("u1"),
      storedAs<uint16_t, int32_t>("u2"), storedAs<uint32_t, int32_t>("u4"),
      storedAs<uint64_t, int32_t>("u8"), storedAs<Half, float>("f2"),
      storedAs<float, float>("f4"),      storedAs<double, float>("f8")};
  const auto found = std::ranges::find(types, code, &StoredType::code);
  return found == types.end() ? nullptr : &*found;
}

/// What a file's header says of the numbers after it.
struct Header {
  /// Converts the file's elements from number `first` on, which begin at `from`.
  void decode(const uint8_t *from, int64_t first, int64_t count, void *to) const {
    const std::optional<OutOfRange> bad = type->convert(from, bigEndian, count, to);
    if (!bad)
      return;
    const int64_t index = first + bad->index;
    const int64_t rows = shape.empty() ? 1 : shape[0];
    fail("{}: row {} has {}, which is not a {}", name,
         (isColumnMajor ? index % rows : index / (size / rows)) + 1, bad->value,
         type->code[0] == 'f' ? "finite 32-bit number"
                              : "32-bit integer; save such numbers as floats");
  }

  std::string name;
  const StoredType *type = nullptr;
  bool bigEndian = true;
  bool isColumnMajor = false;
  std::vector<int64_t> shape = {};
  int64_t size = 1;
};

int64_t rowMajorPlace(int64_t columnMajorPlace, const std::vector<int64_t> &shape) {
  int64_t place = 0;
  for (const int64_t extent : shape) {
    place = place * extent + columnMajorPlace % extent;
    columnMajorPlace /= extent;
  }
  return place;
}

template <typename T>
std::vector<T> toRowMajor(const std::vector<T> &columnMajor, const std::vector<int64_t> &shape) {
  std::vector<T> values(columnMajor.size());
  for (int64_t source = 0; source < std::ssize(values); ++source)
    values[rowMajorPlace(source, shape)] = columnMajor[source];
  return values;
}

/// The text after `'key':` in an NPY header, which is a Python dictionary.
std::string_view valueOf(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  return colon == std::string_view::npos ? "" : trim(header.substr(colon + 1));
}

class ArrayReader : public Header {
public:
  explicit ArrayReader(const std::filesystem::path &file)
      : Header{file.string()}, stream(gzopen(file.c_str(), "rb"), gzclose) {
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
    checkLength();
  }

  Array readBody() {
    Array array{shape, type->values, false, type->code == "b1"};
    const uint64_t maxBytes = maxResidentBytes();
    if (mappableLength && !isColumnMajor && size * array.elementBytes() > maxBytes)
      leaveInFile(array, maxBytes);
    else
      std::visit([&](auto &values) { readValues(values); }, array.values);
    if (type->code == "f8" && std::filesystem::is_regular_file(name))
      array.forEachUnrounded = [file = name, known = shape](const Array::Visit &visit) {
        ArrayReader(file).visitDoubles(known, visit);
      };
    return array;
  }

private:
  void visitDoubles(const std::vector<int64_t> &expected, const Array::Visit &visit) {
    if (shape != expected || type->code != "f8")
      fail("{} has changed while it was read", name);
    std::array<uint8_t, sizeof(double)> raw{};
    for (int64_t index = 0; index < size; ++index) {
      if (!read(raw.data(), raw.size()))
        failShort();
      if (bigEndian)
        std::ranges::reverse(raw);
      visit(std::bit_cast<double>(raw), isColumnMajor ? rowMajorPlace(index, shape) : index);
    }
  }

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

  uint32_t readCount(size_t bytes, bool highByteFirst) {
    std::array<uint8_t, 4> raw{};
    if (!read(raw.data(), bytes))
      fail("{} is cut short", name);
    uint32_t count = 0;
    for (size_t index = 0; index < bytes; ++index)
      count = count << 8 | raw[highByteFirst ? index : bytes - 1 - index];
    return count;
  }

  void readIdxHeader(uint8_t code, uint8_t axes) {
    const std::map<uint8_t, std::string_view> types{{0x08, "u1"}, {0x09, "i1"}, {0x0B, "i2"},
                                                    {0x0C, "i4"}, {0x0D, "f4"}, {0x0E, "f8"}};
    if (!types.contains(code))
      fail("{} is not an NPY or IDX file", name);
    type = findStoredType(types.at(code));
    for (int axis = 0; axis < axes; ++axis)
      shape.push_back(readCount(4, true));
  }

  void readNpyHeader() {
    std::string rest(4, ' ');
    if (!read(rest.data(), rest.size()) || !rest.starts_with("PY") || rest[2] < 1 || rest[2] > 3)
      fail("{} is not an NPY file of version 1, 2 or 3", name);
    const uint32_t length = readCount(rest[2] == 1 ? 2 : 4, false);
    std::string header(std::min(length, kMaxHeaderBytes), ' ');
    if (length > kMaxHeaderBytes || !read(header.data(), length))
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
        fail("{} has the size {} in its header, but the limit for an axis is 2^32 - 1", name,
             excerpt(item));
      shape.push_back(*extent);
      sizes = trim(sizes.substr(std::min(item.size() + 1, sizes.size())));
    }
  }

  void parseNpyType(std::string_view text) {
    text = trim(text.substr(0, text.find_first_of(",}")), "'\" ");
    type = findStoredType(trim(text, "<>|="));
    if (!type)
      fail("{} has the dtype {}; convert it to floats, integers or bools with `astype`", name,
           excerpt(text));
    bigEndian = text[0] == '>';
  }

  void checkShape() {
    if (shape.size() > kMaxAxes)
      fail("{} has {} axes, more than the limit of {}", name, shape.size(), kMaxAxes);
    for (const int64_t extent : shape) {
      if (extent == 0)
        fail("{} is empty: its shape is {}", name, showShape(shape));
      if (extent > kMaxElements / size)
        fail("{} claims the shape {}, more than the limit of 2^40 numbers", name, showShape(shape));
      size *= extent;
    }
  }

  void checkLength() {
    std::error_code unknown;
    const uint64_t length = std::filesystem::file_size(name, unknown);
    // A pipe has no length, so a truncated one is noticed only as it is read.
    if (unknown)
      return;
    const bool isPlain = gzdirect(stream.get()) != 0;
    const uint64_t needed = gztell(stream.get()) + size * type->bytes;
    if (needed > (isPlain ? length : length * kMaxExpansion))
      failShort();
    if (!isPlain)
      return;
    if (length > needed)
      failLong();
    mappableLength = length;
  }

  [[noreturn]] void failShort() const {
    fail("{} is cut short: its header promises the shape {}", name, showShape(shape));
  }

  [[noreturn]] void failLong() const {
    fail("{} has more bytes than its shape {} needs", name, showShape(shape));
  }

  void leaveInFile(Array &array, uint64_t maxBytes) const {
    array.reader = [layout = static_cast<const Header &>(*this), start = gztell(stream.get()),
                    file = std::make_shared<MappedFile>(name, *mappableLength, maxBytes)](
                       int64_t first, int64_t count, void *to) {
      const size_t bytes = layout.type->bytes;
      layout.decode(file->at(start + first * bytes, count * bytes), first, count, to);
    };
    if (type->mayBeOutOfRange())
      array.readThrough();
  }

  template <typename T>
  void readValues(std::vector<T> &values) {
    requireMemory(size * sizeof(T) * (isColumnMajor ? 2 : 1),
                  isColumnMajor    ? name + ", being in Fortran order,"
                  : mappableLength ? name
                                   : name + ", unless it is unpacked to a file,");
    // Reserving touches no page, so a header that overstates the size costs nothing.
    values.reserve(size);
    std::vector<uint8_t> block(std::min(size, kBlockElements) * type->bytes);
    for (int64_t first = 0; first < size; first += kBlockElements) {
      const int64_t count = std::min(kBlockElements, size - first);
      if (!read(block.data(), count * type->bytes))
        failShort();
      values.resize(first + count);
      decode(block.data(), first, count, &values[first]);
    }
    // Reading to the end is also what checks a gzip file's checksum.
    if (uint8_t extra = 0; read(&extra, 1))
      failLong();
    if (isColumnMajor)
      values = toRowMajor(values, shape);
  }

  std::unique_ptr<gzFile_s, int (*)(gzFile)> stream;
  /// The file's length, if it is a regular file that is not compressed.
  std::optional<uint64_t> mappableLength;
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
