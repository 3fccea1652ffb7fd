// The code for one point of a stage, or one vector of points: its reads, regions and writes.
#pragma once

#include "compiler/target/cuda/Indexing.h"
#include "compiler/target/cuda/Scalars.h"

namespace voltaic::cuda {

class Elements {
public:
  /// View number `i` of `views` is the `Tensor` called `ti`.
  Elements(const Stage &stage, llvm::ArrayRef<View> views, Writer &out)
      : stage(stage), views(views), out(out) {}

  /// Zero where the element is outside its tensor.
  std::string read(const Operand &operand, const Point &point,
                   llvm::ArrayRef<std::string> ids = {}) const;
  /// The same for a vector of a contiguous operand.
  std::string readVector(const Operand &operand, const Point &point,
                         llvm::ArrayRef<std::string> ids = {}) const;
  /// Where the terms of the sum at `point` begin and end, given the live rows or its part's bounds.
  std::string firstTerm(const Point &point) const;
  std::string endOfTerms(const Point &point) const;

  /// Writes the statements for a term, and returns it or its two factors.
  Expressions term(const Point &point);
  /// Runs the body on the float `reduced`, which is empty for a map.
  void finish(const Point &point, const std::string &reduced);
  /// The same for `width` points along the last axis, and a `Pack` of that width.
  void finishPack(const Point &point, const std::string &reduced, int64_t width);

private:
  std::string tensorOf(const Operand &operand) const;
  Expressions run(mlir::Region &region, llvm::ArrayRef<std::string> arguments, const Point &point);
  Expressions runBody(const Point &point, const std::string &reduced, Expressions inputs);
  /// Reads those of `operands` that have no value in `known` yet.
  Expressions readAll(llvm::ArrayRef<Operand> operands, const Point &point, Expressions known = {});
  void write(const Operand &result, const Point &point, const std::string &value);

  const Stage &stage;
  llvm::ArrayRef<View> views;
  Writer &out;
};

} // namespace voltaic::cuda
