// A part of a sum in chains: see `Vt_Sum` in Ops.td.
#pragma once

#include "compiler/ir/Attributes.h"

#include <mlir/IR/Builders.h>

#include <optional>

namespace voltaic::vt {

/// What is known of a part when it is compiled. Its group has the same, and takes the part's
/// operands as its last inputs.
struct Part {
  enum Operand : size_t { kBegin, kEnd, kStart };

  /// How many terms it takes, on average.
  int64_t terms;
  /// Divides `begin`, and `end` too unless the live rows end there.
  int64_t grain;
  /// Then it takes at most a chain's terms.
  bool isOneChain;
  bool hasStart;

  size_t operandCount() const { return hasStart ? 3 : 2; }

  static std::optional<Part> of(mlir::Operation *op) {
    auto fields = op->getAttrOfType<mlir::DictionaryAttr>(kPartAttr);
    if (!fields)
      return std::nullopt;
    auto number = [&](llvm::StringRef name) {
      auto value = fields.getAs<mlir::IntegerAttr>(name);
      return value ? value.getInt() : 1;
    };
    return Part{number("terms"), number("grain"), fields.contains("one_chain"),
                fields.contains("has_start")};
  }

  void attachTo(mlir::Operation *op) const {
    mlir::Builder builder(op);
    mlir::NamedAttrList fields;
    fields.set("terms", builder.getI64IntegerAttr(terms));
    fields.set("grain", builder.getI64IntegerAttr(grain));
    if (isOneChain)
      fields.set("one_chain", builder.getUnitAttr());
    if (hasStart)
      fields.set("has_start", builder.getUnitAttr());
    op->setDiscardableAttr(kPartAttr, fields.getDictionary(op->getContext()));
  }
};

} // namespace voltaic::vt
