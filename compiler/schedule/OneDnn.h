// `--kernels onednn`: contractions as calls of oneDNN's primitives.
#pragma once

#include "compiler/ir/PlanOps.h"

#include <array>

namespace voltaic::schedule {

inline bool callsLibrary(mlir::Operation *op) { return op && op->hasAttr(vt::kLibraryAttr); }

struct OneDnnCall {
  /// Where one of the description's operands begins.
  struct Pointer {
    /// The position of the tensor among the group's accesses.
    size_t access = 0;
    int64_t start = 0;
  };

  schema::OneDnnCallT description;
  std::array<Pointer, 3> pointers;
  /// The length of the sum that live rows can shorten: a product's terms, or the images in a weight
  /// gradient. The launch passes it as its number of tiles.
  int64_t sumLength = 1;
};

/// Marks each contraction that the host code launches as a library call. Those in a parallel scan,
/// such as the heads of attention, run inside a kernel and cannot call a library.
void requestLibraryCalls(mlir::ModuleOp optimized);

/// Describes a contraction of dense tensors with nothing fused, if a primitive has its form.
std::optional<OneDnnCall> describeForOneDnn(vt::GroupOp group);

} // namespace voltaic::schedule
