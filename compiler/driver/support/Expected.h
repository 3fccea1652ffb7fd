// The compiler returns its errors, and the driver throws them as the runtime does.
#pragma once

#include "runtime/support/Error.h"

#include <llvm/Support/Error.h>

namespace voltaic::driver {

template <typename T>
T orThrow(llvm::Expected<T> result) {
  if (!result)
    throw rt::Error(llvm::toString(result.takeError()));
  return std::move(*result);
}

} // namespace voltaic::driver
