// The functions that the stand-in driver exports: those that the runtime uses, with the types that
// it expects.
#pragma once

#include "runtime/backends/cuda/Driver.h"

namespace voltaic::standin {

using namespace rt::cuda;

// NOLINTBEGIN(bugprone-macro-parentheses): these are parts of a declaration.
#define VOLTAIC_DECLARE(name, symbol, parameters)                                                  \
  extern "C" [[gnu::visibility("default")]] Result symbol parameters;
VOLTAIC_DRIVER_FUNCTIONS(VOLTAIC_DECLARE)
#undef VOLTAIC_DECLARE
// NOLINTEND(bugprone-macro-parentheses)

} // namespace voltaic::standin
