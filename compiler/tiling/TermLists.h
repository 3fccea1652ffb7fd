// An int8 product rounds each block as a whole, so its parts must hold whole blocks. Where a chunk
// or a shard ends inside one, the terms are regrouped instead, with the help of lists.
#pragma once

#include "compiler/tiling/Sum.h"

namespace voltaic::tiling {

/// The two factors of an int8 product, each with the terms along its first axis in the order of the
/// sum, and the lines along the others.
using TermLists = std::array<mlir::Value, 2>;

/// `factors` are the operands of the product `sum`, or chunks of them.
TermLists listTerms(vt::GraphBuilder &builder, const Sum &sum, mlir::ValueRange factors);

/// The part of `sum` over the listed terms before `end`. `start` may be null.
mlir::Value multiplyLists(vt::GraphBuilder &builder, const Sum &sum, const TermLists &lists,
                          mlir::Value end, mlir::Value start, vt::Part part);

/// The result of each chain of `sum`, along a new first axis. `places` is [chains, 256], and has
/// the place of each term in the lists, or -1 for a term of zero.
mlir::Value multiplyChains(vt::GraphBuilder &builder, const Sum &sum, const TermLists &lists,
                           mlir::Value places);

} // namespace voltaic::tiling
