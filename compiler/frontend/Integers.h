// What is known of a tensor of integers when it is compiled, and its checks at run time.
#pragma once

#include "compiler/frontend/Checks.h"
#include "compiler/ir/Indices.h"

namespace voltaic::frontend {

/// An f32 holds every integer of up to so many bits.
inline constexpr int kExactBits = 24;
inline constexpr double kMaxExact = 1 << kExactBits;

/// An interval that contains every element of an i32 or bool tensor.
vt::Interval boundsOf(mlir::Value integers);
/// A bound on the elements' absolute values. It is a double, since products of bounds are large.
double magnitudeOf(mlir::Value integers);

/// True where an i32 `result` has wrapped, judged by the `estimate` that f32 arithmetic gives.
mlir::Value hasWrapped(vt::GraphBuilder &b, mlir::Value result, mlir::Value estimate);
void stopOnOverflow(Interpreter &in, mlir::Value wrapped, std::string_view what);

/// An exact power of i32 tensors, which stops the run on overflow or a negative exponent.
mlir::Value raiseIntegers(Interpreter &in, mlir::Value base, mlir::Value exponent);

} // namespace voltaic::frontend
