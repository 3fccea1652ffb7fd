// The few names that all of the driver uses.
#pragma once

#include "runtime/support/Error.h"

#include <llvm/Support/Error.h>

#include <filesystem>

namespace voltaic::driver {

namespace fs = std::filesystem;

/// The compiler returns its errors, and the driver throws them as the runtime does.
template <typename T>
T orThrow(llvm::Expected<T> result) {
  if (!result)
    throw rt::Error(llvm::toString(result.takeError()));
  return std::move(*result);
}

} // namespace voltaic::driver
