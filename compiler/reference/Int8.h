// The arithmetic of int8 products, as docs/numerics.md defines it.
#pragma once

#include "compiler/ir/Ops.h"

#include <array>

namespace voltaic::reference {

/// The terms that one line of a factor has in one chain, in eight bits.
struct QuantizedBlock {
  /// `terms` are the live ones, of which there are at most as many as a chain has.
  QuantizedBlock(llvm::ArrayRef<float> terms, bool isNarrow);

  std::array<int8_t, vt::kChainLength> integers{};
  float scale = 0;
};

/// The result of one chain.
float multiplyBlocks(const QuantizedBlock &a, const QuantizedBlock &b);

} // namespace voltaic::reference
