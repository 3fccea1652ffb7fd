// Which terms a kernel's sum takes, and what it starts from.
#pragma once

#include "compiler/target/cpu/Kernel.h"

namespace voltaic::cpu {

/// Given the live rows, or the bounds of a part.
inline Range liveTerms(Kernel &kernel) {
  CodeBuilder &b = kernel.b;
  mlir::Value count = kernel.liveTermCount();
  std::optional<vt::Part> part = vt::Part::of(kernel.group);
  if (!part)
    return {b.index(0), count};
  auto bound = [&](size_t operand) {
    size_t position = kernel.group->getNumOperands() - part->operandCount() + operand;
    return b.loadCount(kernel.address(position, Point(kernel.nest.sizes.size())),
                       kernel.nest.termCount());
  };
  mlir::Value begin = bound(vt::Part::kBegin);
  return {begin, b.max(begin, bound(vt::Part::kEnd))};
}

inline bool hasStart(const Kernel &kernel) {
  std::optional<vt::Part> part = vt::Part::of(kernel.group);
  return part && part->hasStart;
}

/// As a vector along the columns.
inline mlir::Value loadStart(Kernel &kernel, const Point &point) {
  return kernel.load(kernel.group->getNumOperands() - 1, point, kernel.tiling.columns.loop);
}

} // namespace voltaic::cpu
