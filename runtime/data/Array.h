// A dense array in memory, whose first axis is the rows.
#pragma once

#include "schema/manifest_generated.h"

#include <string>
#include <variant>
#include <vector>

namespace voltaic::rt {

struct Array {
  std::vector<int64_t> shape;
  /// Row-major. Bytes stay bytes until a batch is gathered.
  std::variant<std::vector<float>, std::vector<int32_t>, std::vector<uint8_t>> values;
  /// The bytes stand for a 255th of themselves.
  bool isPixels = false;
  /// The bytes are 0 and 1, for false and true.
  bool isBool = false;

  int64_t rows() const { return shape.empty() ? 1 : shape[0]; }
  std::vector<int64_t> rowShape() const { return {shape.begin() + !shape.empty(), shape.end()}; }
  int64_t size() const;
  int64_t rowWidth() const { return size() / rows(); }
  bool isInteger() const { return values.index() != 0 && !isPixels && !isBool; }
  /// The type in which a model gets it.
  schema::ElementType type() const {
    return isInteger() ? schema::ElementType::I32 : schema::ElementType::F32;
  }
  double at(int64_t index) const;
};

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
