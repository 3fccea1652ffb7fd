// Describes a group as a loop nest, and a parallel region as a kernel of such nests.
#pragma once

#include "compiler/schedule/Regions.h"
#include "compiler/target/cuda/Program.h"

namespace voltaic::cuda {

using ViewOf = llvm::function_ref<View(mlir::Value)>;

/// Adds the buffer of a `vt::storageRootOf`, which is in shared memory if it stays inside a kernel.
Buffer *addBufferFor(mlir::Value root, size_t depth, Program &program);

/// Whether the group is a part of a sum that takes none but the first 256 terms.
bool endsInFirstChain(vt::GroupOp group);

/// The nest has the whole loops of the group.
Nest describeGroup(vt::GroupOp group, ViewOf viewOf);

/// `nestOf` gives the nest of a group for one launch. The result still lacks `placeTiles`.
Task describeKernel(vt::RegionOp region, llvm::function_ref<Nest(vt::GroupOp)> nestOf,
                    ViewOf viewOf, Program &program);

/// Makes kernels over buffers without addresses, so that planning can ask what they would cost.
class Sketch {
public:
  /// The kernel of a group that is in no parallel region, for one tile of a serial one.
  Task lone(vt::GroupOp group);
  Task kernel(vt::RegionOp region);
  /// The kernel that `RegionFormer::wrap` would make. Its inner tensors are in shared memory.
  Task fused(llvm::ArrayRef<mlir::Operation *> ops, llvm::ArrayRef<schedule::CommonLoop> loops,
             llvm::ArrayRef<int64_t> tile);

  mlir::Value tensorOf(const Buffer *buffer) const;

private:
  View viewOf(mlir::Value tensor);
  Nest nestOf(vt::GroupOp group, vt::RegionOp around);

  Program program;
  llvm::DenseMap<mlir::Value, Buffer *> buffers;
};

} // namespace voltaic::cuda
