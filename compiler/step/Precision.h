// Chooses the products of a training step that run in int8.
#pragma once

#include <llvm/ADT/StringSet.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <map>

namespace voltaic::step {

/// Quantizing costs about 1/M + 1/N + 1/K of a product, which pays if that is at most one over this
/// number. Zen 3 breaks even at about 32. It decides the bits of every int8 run, so it cannot
/// follow the machine.
inline constexpr int64_t kLeastInt8Size = 40;

/// A product of the forward pass. The two products of its gradient have the same precision.
struct Product {
  enum class Verdict { Int8, TooSmall, Kept, Masked, Convolution, NoWeight, NoBatch };

  mlir::Location place;
  Verdict verdict;
  /// The weights that its weight factor is computed from.
  std::vector<std::string> weights;
  /// The lines of the input (M), the lines of the weight (N), and the terms of each sum (K).
  int64_t rows, outputs, terms;

  bool isInt8() const { return verdict == Verdict::Int8; }
  /// Whether it has as many outputs as a vocabulary has words, and so a standardized weight.
  bool isWide() const { return outputs >= 4096 && outputs > 4 * terms; }
};

class PrecisionChooser {
public:
  /// `int8Weights` names the weights whose products may run in int8.
  explicit PrecisionChooser(llvm::StringSet<> int8Weights = {})
      : int8Weights_(std::move(int8Weights)) {}

  /// Marks the int8 products of a step that is yet to be differentiated. The first step must be the
  /// largest. Its choices hold for all the others, so that a layer has one precision in every
  /// batch.
  void mark(mlir::func::FuncOp step);
  /// The products of that first step, or none if no weight may run in int8.
  const std::vector<Product> &products() const { return products_; }

private:
  /// What a product has in common with its counterparts in the other steps: its place, its weights,
  /// and the number of earlier products with the same two.
  using Identity = std::tuple<const void *, std::vector<std::string>, int64_t>;

  llvm::StringSet<> int8Weights_;
  /// For each int8 product of the first step, whether it is wide.
  std::map<Identity, bool> int8Products_;
  std::vector<Product> products_;
};

} // namespace voltaic::step
