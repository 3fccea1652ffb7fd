// The facts about each element type. A new type is a case of `DType` in manifest.fbs, a row here,
// and its MLIR type in compiler/ir/DType.h.
#pragma once

#include "schema/manifest_generated.h"

#include <array>
#include <string_view>

namespace voltaic::schema {

struct DTypeTraits {
  /// As scripts and messages spell it.
  std::string_view name;
  /// The size of one element in a port, in the state and in the arena.
  int64_t bytes;
  bool isFloat;
};

/// A bool is stored as a 32-bit 0 or 1, so that it fills a SIMD lane as the numbers beside it do.
inline constexpr std::array kDTypeTraits{DTypeTraits{"f32", 4, true}, DTypeTraits{"i32", 4, false},
                                         DTypeTraits{"bool", 4, false}};
static_assert(kDTypeTraits.size() == static_cast<size_t>(DType::MAX) + 1);

constexpr const DTypeTraits &traitsOf(DType type) {
  return kDTypeTraits.at(static_cast<size_t>(type));
}
constexpr std::string_view nameOf(DType type) { return traitsOf(type).name; }
constexpr int64_t sizeOf(DType type) { return traitsOf(type).bytes; }
constexpr bool isFloat(DType type) { return traitsOf(type).isFloat; }

} // namespace voltaic::schema
