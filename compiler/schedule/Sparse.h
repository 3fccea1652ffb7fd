// Contractions with a pruned weight whose values are known, and whose zeros need no work.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

/// A block is one term of this many neighbouring outputs, which is whole panels on every target.
/// With 16, AVX-512 needs a load for each FMA, and Zen 5 reached 70% of a dense kernel's rate.
inline constexpr int64_t kBlockOutputs = 32;

inline bool isSparse(mlir::Operation *group) { return group->hasAttr(vt::kSparseAttr); }

/// The blocks of a weight that are not all zero.
struct SparseFactor {
  explicit SparseFactor(vt::GroupOp group);

  llvm::StringRef name;
  /// The one parallel loop that the weight runs along. It is cut into strips of `kBlockOutputs`.
  int64_t loop;
  int64_t chains;
  /// Where the blocks of each chain of each strip begin, and then their number.
  llvm::ArrayRef<int32_t> starts;
  /// For each block, the number of its term, and `kBlockOutputs` values.
  llvm::ArrayRef<int32_t> terms;
  llvm::ArrayRef<float> values;
  /// Of all the weight's blocks.
  double keptShare;
};

/// Why a contraction with a pruned weight has kept its zeros. Empty if it has no such weight.
std::string whyNotSparse(vt::GroupOp group);

/// What a scan has captured as the argument `tensor`. Null for any other tensor.
mlir::Value capturedAs(mlir::Value tensor);
/// The constant weight that `tensor` is, inside scans too. May be null.
vt::ConstantOp weightBehind(mlir::Value tensor);
/// Makes now the copies of weights that a function would make in each call.
void foldWeightCopies(mlir::func::FuncOp function);
/// Runs between fusion and the choice of layouts.
void skipZeros(mlir::func::FuncOp function);

} // namespace voltaic::schedule
