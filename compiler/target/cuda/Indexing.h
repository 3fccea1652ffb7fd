// Where an operand's element lies, as an expression in CUDA C++.
#pragma once

#include "compiler/target/cuda/Program.h"

#include <string>

namespace voltaic::cuda {

/// What an operand does over the `kVector` points of an axis that start at a multiple of that.
enum class Motion { Still, Contiguous, Scattered };

Motion motionOf(const Operand &operand, const Axis &axis);

/// About how many of a warp's elements share a cache line, when its lanes run along `axis`.
double densityAlong(const Operand &operand, const Axis &axis);

/// Where an axis stands: at `base`, plus `within` if there is one. Then `base` is a multiple of
/// `alignment` and `within` is less, which often keeps divisions out of inner loops.
struct Coordinate {
  Axis axis;
  std::string base;
  std::string within = {};
  int64_t alignment = 1;
};

/// Loops that no coordinate has stand at 0.
class Point {
public:
  Point(const Stage &stage, std::initializer_list<Coordinate> coordinates)
      : stage(&stage), coordinates(coordinates) {}

  /// The axis along which vectors run.
  const Axis &lastAxis() const { return coordinates.back().axis; }
  /// That of the vector's element number `lane`.
  Point atLane(const std::string &lane) const;

  std::string indexOf(int64_t loop) const;
  /// In both of these, symbol `i` of a computed axis is `ids[i]`.
  std::string offsetOf(const Operand &operand, llvm::ArrayRef<std::string> ids = {}) const;
  /// Empty if the element is always inside its tensor.
  std::string isInside(const Operand &operand, llvm::ArrayRef<std::string> ids = {}) const;

private:
  std::string print(mlir::AffineExpr index, llvm::ArrayRef<std::string> ids) const;

  const Stage *stage;
  llvm::SmallVector<Coordinate, 3> coordinates;
};

} // namespace voltaic::cuda
