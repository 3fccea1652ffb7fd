// What memory holds before anything has written to it.
#pragma once

#include <cstddef>
#include <span>

namespace voltaic::standin {

/// Each call leaves other bytes. As floats they are mostly large enough to show in a sum, and
/// sometimes NaN, which survives a product with zero. As integers they are out of any range.
void fillWithGarbage(std::span<std::byte> memory);

} // namespace voltaic::standin
