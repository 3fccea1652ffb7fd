// A dense array, whose first axis is the rows.
#pragma once

#include "schema/manifest_generated.h"

#include <algorithm>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

namespace voltaic::rt {

/// As many as are handled at a time, where an array may be too large to hold.
constexpr int64_t kBlockElements = int64_t{1} << 16;

struct Array {
  using Values = std::variant<std::vector<float>, std::vector<int32_t>, std::vector<uint8_t>>;

  std::vector<int64_t> shape;
  /// Row-major. Bytes stay bytes until a batch is gathered.
  Values values;
  /// The bytes stand for a 255th of themselves.
  bool isPixels = false;
  /// The bytes are 0 and 1, for false and true.
  bool isBool = false;
  /// Does the work of `copy` for an array that stays in its file. `values` is then empty, and gives
  /// only the type.
  std::function<void(int64_t first, int64_t count, void *to)> reader = {};
  /// Passes each number, as it was before it was rounded to f32, and its index to a function. It is
  /// absent if nothing was rounded, or if `standardize` does not need it.
  using Visit = std::function<void(double value, int64_t index)>;
  std::function<void(const Visit &)> forEachUnrounded = {};

  int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
  std::vector<int64_t> rowShape() const { return {shape.begin() + !shape.empty(), shape.end()}; }
  int64_t size() const;
  int64_t rowWidth() const { return size() / rows(); }
  bool isInteger() const { return values.index() != 0 && !isPixels && !isBool; }
  /// The type in which a model gets it.
  schema::DType type() const { return isInteger() ? schema::DType::I32 : schema::DType::F32; }

  /// Of the type of `values`, as are the bytes that the next two give.
  size_t elementBytes() const {
    return std::holds_alternative<std::vector<uint8_t>>(values) ? 1 : 4;
  }
  void copy(int64_t first, int64_t count, void *to) const;
  /// Passes all the elements to `take`, in order. A block is valid only during the call.
  void forEachBlock(const std::function<void(std::span<const std::byte>)> &take) const;
  /// Throws now whatever `reader` would throw later.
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

/// The array of `convert(number, index)`. If `source` stays in its file, so does the result, and
/// `convert` is called whenever that is read.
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

/// The same numbers as i32. Throws, naming `origin` and the row, if one is not whole.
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

/// Such as `[3, 2]`.
std::string showShape(const std::vector<int64_t> &shape);

} // namespace voltaic::rt
