// The attributes of the `vt` dialect. Attributes.td defines those with a structure, and
// Attributes.cpp verifies the type and the place of every name below.
#pragma once

#include "runtime/abi/Entries.h"

#include <mlir/IR/BuiltinAttributes.h>

#define GET_ATTRDEF_CLASSES
#include "vt/Attributes.h.inc"

namespace voltaic::vt {

// On the arguments and results of an entry point. Each has one of the two.

inline constexpr llvm::StringLiteral kPortAttr = "vt.port";
/// The name of the `vt.state` that the argument reads, or that the result replaces.
inline constexpr llvm::StringLiteral kStateAttr = "vt.state";

// On an entry point. Entries.h has their accessors.

inline constexpr llvm::StringLiteral kEntryAttr = "vt.entry";
/// The op that mixes the rows of the batch, so that the batch cannot be split.
inline constexpr llvm::StringLiteral kInteractionAttr = "vt.interaction";
/// The op that keeps a short batch from being padded.
inline constexpr llvm::StringLiteral kPaddingObstacleAttr = "vt.padding_obstacle";
/// Equal rows get equal results, so the runtime may compute them once.
inline constexpr llvm::StringLiteral kRowsAlikeAttr = "vt.rows_alike";
/// On a shard and on its update: the rows of the batch that belong to each rank.
inline constexpr llvm::StringLiteral kRowsInShardAttr = "vt.rows_in_shard";
/// Asks for rematerialization until the peak of memory is only this percentage of what it was.
inline constexpr llvm::StringLiteral kKeptPercentAttr = "vt.kept_percent";

// On the ops of a graph, and on the groups that are made of them.

/// The op computes only a part of its sum.
inline constexpr llvm::StringLiteral kPartAttr = "vt.part";
/// The `#vt.mapped_axis` of each `vmap` that the op stems from, outermost first. An op that a pass
/// derives from another inherits the list. Tiling reads it to choose chunks, and then removes it.
inline constexpr llvm::StringLiteral kVmapAttr = "vt.vmap";
/// oneDNN is to compute this contraction.
inline constexpr llvm::StringLiteral kLibraryAttr = "vt.library";
/// The name of the weight that this constant holds.
inline constexpr llvm::StringLiteral kWeightAttr = "vt.weight";
/// This constant is a pruned weight, whose zeros a kernel may skip.
inline constexpr llvm::StringLiteral kPrunedAttr = "vt.pruned";

// What planning decides.

/// This group or scan computes again what an earlier one did, to save memory.
inline constexpr llvm::StringLiteral kRematerializedAttr = "vt.rematerialized";
/// On a group or a reshape in a `vt.region`: its own loop for each loop of the region.
inline constexpr llvm::StringLiteral kAlongAttr = "vt.along";
/// On optimizer state: the f32 that all its elements start as.
inline constexpr llvm::StringLiteral kInitialAttr = "vt.initial";
/// On a training step: for each table, the most rows that it updates, or why it updates them all.
inline constexpr llvm::StringLiteral kTablesAttr = "vt.tables";
/// The size of all the state, on the module.
inline constexpr llvm::StringLiteral kStateBytesAttr = "vt.state_bytes";
/// The size of the temporaries, on the module, on each function, scan and region.
inline constexpr llvm::StringLiteral kArenaBytesAttr = "vt.arena_bytes";
/// Where a `vt.state` lies in the state, in bytes.
inline constexpr llvm::StringLiteral kOffsetAttr = "vt.offset";
inline constexpr llvm::StringLiteral kPlacementAttr = "vt.placement";
/// The offset of something that is not in the arena.
inline constexpr int64_t kElsewhere = -1;

} // namespace voltaic::vt
