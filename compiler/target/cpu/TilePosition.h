// Where one tile of a region lies, as the running code knows it.
#pragma once

#include "compiler/target/cpu/CodeBuilder.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

namespace voltaic::cpu {

/// The indices from `begin` up to `end`.
struct Range {
  mlir::Value begin;
  mlir::Value end;

  mlir::Value contains(CodeBuilder &b, mlir::Value index) const {
    return mlir::arith::AndIOp::create(b, b.less(b.add(begin, -1), index), b.less(index, end));
  }
};

/// A caller hands this to a kernel as an array of i64.
struct TilePosition {
  /// The first index of each loop.
  Values begins;
  /// The indices that a band leaves of the loop of its columns, which no region of a CPU cuts.
  Range visible;

  static int64_t slotsFor(size_t loops) { return static_cast<int64_t>(loops) + 2; }

  void store(CodeBuilder &b, Pointer slots) const {
    Values all = begins;
    all.append({visible.begin, visible.end});
    for (auto [index, value] : llvm::enumerate(all))
      b.store(value, b.advance({slots.address, sizeof(int64_t)}, static_cast<int64_t>(index)));
  }

  static TilePosition load(CodeBuilder &b, Pointer slots, size_t loops) {
    Values all = llvm::map_to_vector(llvm::seq(slotsFor(loops)), [&](int64_t index) {
      return b.load(b.getI64Type(), b.advance({slots.address, sizeof(int64_t)}, index));
    });
    return {Values(llvm::ArrayRef(all).take_front(loops)), {all[loops], all[loops + 1]}};
  }
};

} // namespace voltaic::cpu
