// Recognizes how a tensor was made, for the messages about likely mistakes.
#pragma once

#include "compiler/ir/DType.h"
#include "compiler/ir/GraphBuilder.h"

namespace voltaic::frontend {

/// The tensor of which `x` is a view, or else `x`.
mlir::Value beneathViews(mlir::Value x);
/// Whether `x` is one number, repeated.
bool isUniform(mlir::Value x);

/// The last division of a softmax or a sigmoid, be it the library's or written out.
struct Squashing {
  std::string_view name;
  mlir::Operation *division;
};
/// Finds what made the probabilities that `x` holds, if it holds any. They may since have
/// been rearranged, clipped or averaged.
std::optional<Squashing> findSquashing(mlir::Value x);

/// Whether the first axis of that operand is the first axis of the result.
bool keepsFirstAxis(mlir::OpOperand &operand);
/// Whether a few operations lead from the rows of the batch to the first axis of `x`.
bool beginsWithRows(mlir::Value x);

} // namespace voltaic::frontend
