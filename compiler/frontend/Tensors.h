// Tensor operations with NumPy's rules. Unlike GraphBuilder, these check what the user gave them.
#pragma once

#include "compiler/frontend/Tape.h"

namespace voltaic::frontend {

/// The type that holds the values of both, in the order bool, i32, f32.
DType promote(DType a, DType b);
/// The type of a tensor's elements, a number or a bool. Any other value is an error in `name`.
DType dtypeOf(const Value &value, std::string_view name);
/// Whether the value is a tensor whose first axis has this length.
bool hasRows(const Value &value, int64_t rows);
/// Whether `x` can be broadcast to `shape` without making that larger.
inline bool broadcastsTo(mlir::Value x, llvm::ArrayRef<int64_t> shape) {
  return vt::broadcastShapes(vt::shapeOf(x), shape) == vt::Shape(shape);
}
/// Converts a tensor, or makes a scalar from a number or a bool.
mlir::Value toTensor(Tape &tape, const Value &value, DType element, std::string_view name);
mlir::Value toTensor(Tape &tape, const Value &value, std::string_view name);
/// A constant from nested lists.
mlir::Value literalTensor(Tape &tape, const Value &value);

/// Promotes the operands to one element type, `least` or above, and broadcasts them.
Value elementwise(Tape &tape, vt::Elementwise kind, llvm::ArrayRef<Value> operands, DType least,
                  std::string_view name);
Value select(Tape &tape, const Value &mask, const Value &chosen, const Value &other);
Value power(Tape &tape, const Value &base, const Value &exponent);
Value matmul(Interpreter &in, const Value &left, const Value &right);
/// Gives `values` the weight of each element in a mean. Weights align with the leading axes.
Tensor attachWeights(Tape &tape, const Value &values, const Value &weights);

/// Checks an axis, and turns a negative one into its number from 0.
int64_t toAxis(int64_t axis, llvm::ArrayRef<int64_t> shape);
/// Takes one axis, a list of them, or `none` for all, and gives them in ascending order.
vt::Shape toAxes(const Value &axes, llvm::ArrayRef<int64_t> shape);
/// One size may be -1, which stands for all that the others leave.
mlir::Value reshape(Tape &tape, mlir::Value x, vt::Shape shape);
/// With `none` for `axes`, it reverses them.
mlir::Value transpose(Tape &tape, mlir::Value x, const Value &axes);

} // namespace voltaic::frontend
