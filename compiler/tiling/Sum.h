// Sums in chains whose first reduced loop holds the slices, and their parts.
#pragma once

#include "compiler/ir/Part.h"
#include "compiler/tiling/Slicer.h"

namespace voltaic::tiling {

/// A short notation for arithmetic on i32 scalars.
class IntBuilder {
public:
  explicit IntBuilder(vt::GraphBuilder &builder) : builder(builder) {}

  mlir::Value operator()(int64_t value) { return builder.intConstant(static_cast<int32_t>(value)); }
  mlir::Value operator()(vt::Elementwise kind, mlir::Value a, mlir::Value b) {
    return builder.apply(kind, {a, b});
  }
  mlir::Value operator()(vt::Elementwise kind, mlir::Value a, int64_t b) {
    return builder.apply(kind, {a, (*this)(b)});
  }
  /// This is spelled out because `vt-expand-math`, which removes `vt.min`, runs before tiling.
  mlir::Value min(mlir::Value a, mlir::Value b) {
    return builder.apply(vt::Elementwise::Select, {(*this)(vt::Elementwise::Lt, a, b), a, b});
  }

private:
  vt::GraphBuilder &builder;
};

/// A contraction, a scatter-add or a reduction in chains, which is not yet a part of another.
struct Sum {
  static std::optional<Sum> of(mlir::Operation *op);

  mlir::Value result() const { return op->getResult(0); }
  bool isInt8() const {
    auto product = llvm::dyn_cast<vt::ContractOp>(op);
    return product && product.getInt8();
  }
  /// The size of the first summed loop.
  int64_t leading() const { return vt::shapeOf(op->getOperand(0))[axes.front()]; }
  /// Builds the number of its live terms.
  mlir::Value countLiveTerms(vt::GraphBuilder &builder) const;

  mlir::Operation *op;
  /// Where the first summed loop lies in each operand that has terms.
  vt::Shape axes;
  int64_t terms;
  mlir::Value live;
};

/// The terms that a sum has in a slicer's chunk, numbered from 0.
class Terms {
public:
  Terms(vt::GraphBuilder &builder, const Sum &sum, Slicer &slicer);

  /// Builds the part that sums the live terms from `begin` up to `end`. `start` may be null.
  mlir::Value add(mlir::Value begin, mlir::Value end, mlir::Value start, vt::Part part) const;

  /// The chunks of the operands that have terms.
  llvm::SmallVector<mlir::Value, 2> factors;
  /// How many terms of the first term's chain lie in earlier chunks.
  mlir::Value earlier;
  /// The number of the first term that is not live. It may lie before or after the chunk.
  mlir::Value live;

private:
  vt::GraphBuilder &builder;
  const Sum &sum;
};

} // namespace voltaic::tiling
