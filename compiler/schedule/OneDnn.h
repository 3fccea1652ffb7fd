// `--kernels onednn`: contractions as calls of oneDNN's primitives.
#pragma once

#include "compiler/ir/PlanOps.h"
#include "schema/manifest_generated.h"

#include <array>

namespace voltaic::schedule {

struct OneDnnCall {
  /// Where one of the description's operands begins.
  struct Pointer {
    /// Among the group's accesses.
    size_t access = 0;
    int64_t start = 0;
  };

  schema::OneDnnCallT description;
  std::array<Pointer, 3> pointers;
  /// The length of the sum that live rows can shorten: a product's terms, or the images in a weight
  /// gradient. The launch passes it as its number of tiles.
  int64_t sumLength = 1;
};

/// Asks for a library call wherever the host code launches a contraction. Those in independent
/// turns, such as the heads of attention, run inside a kernel and stay ours.
void requestLibraryCalls(mlir::ModuleOp optimized);

/// For a group that is a bare contraction of dense tensors. Nothing if no primitive has its form.
std::optional<OneDnnCall> describeForOneDnn(vt::GroupOp group);

} // namespace voltaic::schedule
