// Where an operand's element lies, as an expression in CUDA C++.
#pragma once

#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

/// Classifies the `kVector` points of `axis` that start at a multiple of that. Vector loads must be
/// aligned on a GPU, so unaligned neighbours count as a gather.
AccessPattern accessPatternOf(const Operand &operand, const Axis &axis);

/// About how many of a warp's elements share a cache line, when its lanes run along `axis`.
double densityAlong(const Operand &operand, const Axis &axis);

/// The number of points of `axis` in the current tile, as far as its first loop decides that.
std::string endOf(const Nest &nest, const Axis &axis);

/// The index along an axis is `base`, plus `within` if there is one. Then `base` is a multiple of
/// `alignment` and `within` is less than that, which often keeps divisions out of inner loops.
struct Coordinate {
  Axis axis;
  std::string base;
  std::string within = {};
  int64_t alignment = 1;
};

/// A point of a nest. Any loop that none of its coordinates covers is at 0.
class Point {
public:
  Point(const Nest &nest, std::initializer_list<Coordinate> coordinates)
      : nest(&nest), coordinates(coordinates) {}

  /// The axis along which vectors run.
  const Axis &lastAxis() const { return coordinates.back().axis; }
  /// The point of the vector's element number `lane`.
  Point atLane(const std::string &lane) const;

  /// The index of `loop` within the nest, and within the whole group.
  std::string indexOf(int64_t loop) const;
  std::string positionOf(int64_t loop) const;
  /// Returns the test that `endOf` leaves to be made in a short tile, which may be empty.
  std::string isInTile() const;
  /// In both of these, symbol `i` of a computed axis is `ids[i]`.
  std::string offsetOf(const Operand &operand, llvm::ArrayRef<std::string> ids = {}) const;
  /// Returns the bounds check, which is empty if the element is always inside its tensor.
  std::string isInside(const Operand &operand, llvm::ArrayRef<std::string> ids = {}) const;

private:
  std::string print(mlir::AffineExpr index, llvm::ArrayRef<std::string> ids) const;

  const Nest *nest;
  llvm::SmallVector<Coordinate, 3> coordinates;
};

} // namespace voltaic::cuda
