// Loads optional system libraries at run time.
#pragma once

#include "runtime/support/Error.h"

#include <dlfcn.h>

namespace voltaic::rt {

/// A system library that is loaded when first needed, so that a machine that never needs it can do
/// without. It is never unloaded, as it may have started threads. A failure throws a `Kind`.
template <typename Kind = Error>
class LazyLibrary {
public:
  /// `ifAbsent` is the message for a library that does not load. The loader's reason is added.
  LazyLibrary(const char *file, std::string_view ifAbsent)
      : file(file), handle(dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
    if (!handle)
      fail<Kind>("{} ({})", ifAbsent, dlerror());
  }

  template <typename Function>
  Function *find(const char *symbol) const {
    void *address = dlsym(handle, symbol);
    if (!address)
      fail<Kind>("this system's {} lacks `{}`; update it", file, symbol);
    return reinterpret_cast<Function *>(address);
  }

private:
  const char *file;
  void *handle;
};

/// Declares a member of a `LazyLibrary` subclass for a function, typed by the library's header.
#define VOLTAIC_LAZY_FUNCTION(name) decltype(::name) *const name = find<decltype(::name)>(#name)

} // namespace voltaic::rt
