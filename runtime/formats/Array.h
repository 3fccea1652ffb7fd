// A dense array, whose first axis is the rows.
#pragma once

#include "runtime/support/Shape.h"

#include <algorithm>
#include <functional>
#include <variant>

namespace voltaic::rt {

/// Arrays that may be too large for memory are processed this many elements at a time.
constexpr int64_t kBlockElements = int64_t{1} << 16;

struct Array {
  using Values = std::variant<std::vector<float>, std::vector<int32_t>, std::vector<uint8_t>>;

  std::vector<int64_t> shape;
  /// The elements, in row-major order. Bytes are widened only when a batch is gathered.
  Values values;
  /// Whether each byte stands for its value divided by 255.
  bool isPixels = false;
  /// Whether the bytes are 0 and 1, for false and true.
  bool isBool = false;
  /// Does the work of `copy` for an array that stays in its file. `values` is then empty, and gives
  /// only the type.
  std::function<void(int64_t first, int64_t count, void *to)> reader = {};
  /// `forEachUnrounded` visits each number as it was before rounding to f32, with its index. It is
  /// absent if nothing was rounded, or if `standardize` does not need it.
  using Visit = std::function<void(double value, int64_t index)>;
  std::function<void(const Visit &)> forEachUnrounded = {};

  int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
  std::vector<int64_t> rowShape() const { return {shape.begin() + !shape.empty(), shape.end()}; }
  int64_t size() const;
  int64_t rowWidth() const { return size() / rows(); }
  bool isInteger() const { return values.index() != 0 && !isPixels && !isBool; }
  /// The type in which a model receives the array.
  schema::DType type() const { return isInteger() ? schema::DType::I32 : schema::DType::F32; }

  /// The size of a stored element. `copy` and `forEachBlock` give elements of this size.
  size_t elementBytes() const {
    return std::visit([](const auto &held) { return sizeof held[0]; }, values);
  }
  void copy(int64_t first, int64_t count, void *to) const;
  /// Passes all the elements to `take`, in order. A block is valid only during the call.
  void forEachBlock(const std::function<void(std::span<const std::byte>)> &take) const;
  /// Reads the whole array, so that any error in its file is reported at once.
  void readThrough() const {
    forEachBlock([](std::span<const std::byte>) {});
  }

  /// Calls `take(number, index)` for `count` elements from `first` on.
  template <typename Take>
  void forEach(int64_t first, int64_t count, Take take) const;
  double at(int64_t index) const;
};

template <typename Take>
void Array::forEach(int64_t first, int64_t count, Take take) const {
  const auto walk = [&]<typename T>(const std::vector<T> &held) {
    std::vector<T> block(reader ? std::min(count, kBlockElements) : 0);
    for (const int64_t end = first + count; first < end;) {
      const int64_t length = std::min(end - first, kBlockElements);
      if (reader)
        reader(first, length, block.data());
      for (const T value : std::span(reader ? block.data() : &held[first], length))
        take(isPixels ? static_cast<float>(value) / 255.0F : static_cast<double>(value), first++);
    }
  };
  std::visit(walk, values);
}

/// Applies `convert(number, index)` to each element. If `source` stays in its file, so does the
/// result, and `convert` is called whenever that is read.
template <typename T, typename Convert>
Array converted(const std::shared_ptr<const Array> &source, Convert convert) {
  const auto read = [source, convert](int64_t first, int64_t count, void *to) {
    source->forEach(first, count, [&](double value, int64_t index) {
      static_cast<T *>(to)[index - first] = convert(value, index);
    });
  };
  if (source->reader)
    return {.shape = source->shape, .values = std::vector<T>(), .reader = read};
  std::vector<T> values(source->size());
  read(0, source->size(), values.data());
  return {source->shape, std::move(values)};
}

/// Converts the numbers to i32. Throws, naming `origin` and the row, if one is not whole.
Array toIntegers(Array array, const std::string &origin);

/// The label that `cross_entropy` gives no weight.
constexpr int32_t kIgnoredLabel = -100;

/// Throws unless every element is from 0 to `classes` - 1, or is the ignored label where
/// `mayBeIgnored`. With 0 classes there is no upper bound. Returns the greatest plus one.
int64_t checkLabels(const Array &labels, int64_t classes, bool mayBeIgnored,
                    const std::string &origin);

/// Whether rows of the shape `found` can stand for rows of `wanted` without doubt about the order
/// of their elements: they are flat, or differ only in axes of size 1.
bool readsAs(std::vector<int64_t> found, std::vector<int64_t> wanted);

} // namespace voltaic::rt
