#pragma once

#include "runtime/support/Error.h"

namespace voltaic::rt {

/// The machine lacks the memory for a buffer or a plan.
class MemoryError : public Error {
public:
  using Error::Error;
};

} // namespace voltaic::rt
