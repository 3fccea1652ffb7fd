#pragma once

#include "runtime/core/Error.h"

#include <dlfcn.h>

namespace voltaic::rt {

/// A system library that is loaded when first needed, so that a machine that never needs it can do
/// without. It is never unloaded.
class LazyLibrary {
public:
  /// `purpose` completes the sentence "... needs the library".
  LazyLibrary(const char *file, std::string_view purpose)
      : file(file), handle(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (!handle)
      fail("{} needs the library {}; install it ({})", purpose, file, dlerror());
  }

  template <typename Function>
  Function *find(const char *symbol) const {
    void *address = dlsym(handle, symbol);
    if (!address)
      fail("this system's {} lacks `{}`; update it", file, symbol);
    return reinterpret_cast<Function *>(address);
  }

private:
  const char *file;
  void *handle;
};

/// In a class derived from `LazyLibrary`: a member for the function, typed by the library's header.
#define VOLTAIC_LAZY_FUNCTION(name) decltype(::name) *const name = find<decltype(::name)>(#name)

} // namespace voltaic::rt
