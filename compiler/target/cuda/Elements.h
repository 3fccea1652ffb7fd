// Prints the loads, prologue, epilogue and stores for one point, or one vector of points.
#pragma once

#include "compiler/target/cuda/Indexing.h"
#include "compiler/target/cuda/Writer.h"

namespace voltaic::cuda {

using Expressions = llvm::SmallVector<std::string>;

/// How a kernel spells an element type in a register, and in memory.
struct TypeNames {
  std::string_view value;
  std::string_view stored;
};
TypeNames namesOf(vt::DType type);

/// Writes a statement for each op, and returns what the region yields. Every operation that rounds
/// is an intrinsic, which no compiler may fuse or approximate.
Expressions printRegion(mlir::Region &region, llvm::ArrayRef<std::string> arguments,
                        llvm::function_ref<std::string(int64_t loop)> indexOf, Writer &out);

class Elements {
public:
  /// View number `i` of `views` is the `Tensor` called `ti`.
  Elements(const Nest &nest, llvm::ArrayRef<View> views, Writer &out)
      : nest(nest), views(views), out(out) {}

  /// Returns an expression that loads an element or an aligned vector, or zero out of bounds.
  std::string read(const Operand &operand, const Point &point, llvm::ArrayRef<std::string> ids = {},
                   bool asVector = false) const;
  /// Reads the one of `pieces` that is not out of bounds at `point`, if any.
  std::string readFirstInside(llvm::ArrayRef<const Operand *> pieces, const Point &point,
                              bool asVector) const;
  /// Where the terms of the sum at `point` begin and end, given the live rows or its part's bounds.
  std::string firstTerm(const Point &point) const;
  std::string endOfTerms(const Point &point) const;

  /// Prints the prologue, and returns the term or its two factors.
  Expressions runPrologue(const Point &point);
  /// Prints the epilogue for the float `reduced`, which is empty for a map.
  void finish(const Point &point, const std::string &reduced);
  /// Like `finish`, for `width` points along the last axis and a `Pack` of that width.
  void finishPack(const Point &point, const std::string &reduced, int64_t width);
  /// Prints a quantizer's map for `width` points, and returns the `Pack` for one of its results in
  /// blocks. With `storesOthers`, it also stores the results that are not in blocks.
  std::string producePack(const Point &point, int64_t width, size_t result, bool storesOthers);

  std::string tensorOf(const Operand &operand) const;

private:
  /// Prints the epilogue for a vector of points, and leaves result `i` in the `Pack` called `yi`.
  void computeVector(const Point &point, const std::string &reduced);
  void storeVector(const Point &point);
  void forEachLane(llvm::function_ref<void()> fill);
  /// Counts `term`, a number within the whole sum, from the first term of the current piece.
  std::string inPiece(const std::string &term) const;
  Expressions run(mlir::Region &region, llvm::ArrayRef<std::string> arguments, const Point &point);
  Expressions runEpilogue(const Point &point, const std::string &reduced, Expressions inputs);
  /// Reads those of `operands` that have no value in `known` yet.
  Expressions readAll(llvm::ArrayRef<Operand> operands, const Point &point, Expressions known = {});
  void write(const Operand &result, const Point &point, const std::string &value);

  const Nest &nest;
  llvm::ArrayRef<View> views;
  Writer &out;
};

} // namespace voltaic::cuda
