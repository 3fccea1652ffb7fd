// Cuts a long sum into blocks. A running f32 total loses more of each term as it grows, and stops
// growing after about 2^24 of them.
#pragma once

#include "compiler/ir/GraphBuilder.h"

namespace voltaic::vt {

/// A sum is cut into blocks once a lane, or the total of its chains, would take more additions.
inline constexpr int64_t kMaxAdditions = int64_t{1} << 16;
inline constexpr int64_t kMaxTermsInLanes = kSumLanes * kMaxAdditions;
inline constexpr int64_t kMaxTermsInChains = kChainLength * kMaxAdditions;
/// An axis is shorter than 2^31, so its blocks are few enough to be added in one sum.
inline constexpr int64_t kBlockLength = int64_t{1} << 15;

/// The number of terms in a sum of `x` over `axes`.
int64_t countTerms(mlir::Value x, llvm::ArrayRef<int64_t> axes);

/// Splits `axis` into the two axes `[count, length]`. What lies past its end is zero.
mlir::Value blocksOf(GraphBuilder &builder, mlir::Value x, int64_t axis, int64_t count,
                     int64_t length);

/// Adds up the sums of the whole blocks along `axis`, and then the sum of the rest.
mlir::Value sumInBlocks(GraphBuilder &builder, mlir::Value x, int64_t axis,
                        llvm::function_ref<mlir::Value(mlir::Value, int64_t axis)> sumAlong);

} // namespace voltaic::vt
