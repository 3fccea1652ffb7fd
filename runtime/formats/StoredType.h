// The types in which array files hold numbers.
#pragma once

#include "runtime/formats/Array.h"

#include <optional>

namespace voltaic::rt {

/// A number that is not finite in f32, or is beyond i32.
struct OutOfRange {
  int64_t index;
  double value;
};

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

/// Returns null for an unknown code.
const StoredType *findStoredType(std::string_view code);

} // namespace voltaic::rt
