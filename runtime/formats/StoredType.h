// The types in which array files hold numbers.
#pragma once

#include "runtime/formats/Array.h"

#include <optional>

namespace voltaic::rt {

/// A number that is not finite in f32, or is beyond i32.
struct Misfit {
  int64_t index;
  double value;
};

struct StoredType {
  /// As NumPy names it, such as `f4`.
  std::string_view code;
  size_t bytes;
  /// Empty, and of the type that such numbers become.
  Array::Values values;
  /// Stops at the first misfit.
  std::optional<Misfit> (*convert)(const uint8_t *from, bool bigEndian, int64_t count, void *to);

  bool mayMisfit() const { return code[0] == 'f' || bytes >= 4; }
};

/// Null if there is none with that code.
const StoredType *findStoredType(std::string_view code);

} // namespace voltaic::rt
