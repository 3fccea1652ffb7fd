// The fields of `#vt.part` as a plain value. Attributes.td describes them.
#pragma once

#include "compiler/ir/Attributes.h"

#include <mlir/IR/Operation.h>

namespace voltaic::vt {

/// The group that computes a part has the same attribute, and takes the part's operands as its last
/// inputs.
struct Part {
  enum Operand : size_t { kBegin, kEnd, kStart };

  int64_t terms;
  int64_t grain;
  bool isOneChain;
  bool hasStart;

  size_t operandCount() const { return hasStart ? 3 : 2; }

  static std::optional<Part> of(mlir::Operation *op) {
    auto part = op->getAttrOfType<PartAttr>(kPartAttr);
    if (!part)
      return std::nullopt;
    return Part{part.getTerms(), part.getGrain(), part.getOneChain(), part.getHasStart()};
  }

  void attachTo(mlir::Operation *op) const {
    op->setDiscardableAttr(kPartAttr,
                           PartAttr::get(op->getContext(), terms, grain, isOneChain, hasStart));
  }
};

} // namespace voltaic::vt
