// The sums and maxima that a script asks for, of any element type and length.
//
// Integers and bools give exact i32 results, and a sum that does not fit i32 stops the run.
#pragma once

#include "compiler/frontend/Interpreter.h"

namespace voltaic::frontend {

/// The operands of `vt.contract`, with the number of loops that its result keeps.
struct Contraction {
  mlir::Value lhs;
  vt::Shape lhsLoops;
  mlir::Value rhs;
  vt::Shape rhsLoops;
  int64_t rank;
};

// With no `axes`, these three reduce nothing. With `keepsAxes`, the reduced axes stay, with size 1.
mlir::Value sumOver(Interpreter &in, mlir::Value x, llvm::ArrayRef<int64_t> axes,
                    bool keepsAxes = false);
/// Gives f32 for any element type. Integers are rounded only after they are added.
mlir::Value floatSumOver(Interpreter &in, mlir::Value x, llvm::ArrayRef<int64_t> axes,
                         bool keepsAxes);
/// The result has the element type of `x`.
mlir::Value maxOver(Interpreter &in, mlir::Value x, llvm::ArrayRef<int64_t> axes, bool keepsAxes);

/// A contraction, in which both factors are f32 or neither is.
mlir::Value sumProducts(Interpreter &in, const Contraction &product);
mlir::Value sumById(Interpreter &in, mlir::Value updates, mlir::Value ids, int64_t entries);

} // namespace voltaic::frontend
