// The objects of one kind that a program holds by handle.
#pragma once

#include "test/standin/Failure.h"

#include <bit>
#include <cstdint>
#include <map>

namespace voltaic::standin {

/// No number is given out twice, so a stale handle, or one of another kind, is never valid.
inline uintptr_t nextHandleNumber() {
  // The driver gives meanings to the first few numbers.
  static uintptr_t last = 0x1000;
  return ++last;
}

template <typename Handle, typename Object>
class Handles {
public:
  explicit Handles(std::string_view noun) : noun(noun) {}

  template <typename... Arguments>
  Handle add(Arguments &&...arguments) {
    const auto handle = std::bit_cast<Handle>(nextHandleNumber());
    objects.try_emplace(handle, std::forward<Arguments>(arguments)...);
    return handle;
  }

  Object &operator[](Handle handle) { return find(handle)->second; }
  void remove(Handle handle) { objects.erase(find(handle)); }

private:
  auto find(Handle handle) {
    const auto found = objects.find(handle);
    if (found == objects.end())
      fail(kInvalidHandle, "{} is not a live {}", static_cast<void *>(handle), noun);
    return found;
  }

  std::string_view noun;
  std::map<Handle, Object> objects;
};

} // namespace voltaic::standin
