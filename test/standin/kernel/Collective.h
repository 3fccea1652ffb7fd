// What the lanes of a warp give each other.
#pragma once

#include "test/standin/kernel/Abi.h"

#include <string_view>

namespace voltaic::standin {

/// One lane's arguments.
struct CollectiveCall {
  Collective kind;
  unsigned mask;
  unsigned value;
  int operand;
  int width;
  Fragments *fragments = nullptr;
};

std::string_view nameOf(Collective kind);

/// The lane whose value a shuffle gives to `lane`.
unsigned sourceLane(const CollectiveCall &shuffle, unsigned lane);

} // namespace voltaic::standin
