#include "runtime/formats/StoredType.h"

#include "runtime/support/Half.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>

namespace voltaic::rt {
namespace {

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

} // namespace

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

} // namespace voltaic::rt
