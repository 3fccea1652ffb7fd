#include "compiler/tiling/Passes.h"

#include "compiler/tiling/Chunks.h"
#include "compiler/tiling/Cuts.h"

#include <mlir/Pass/Pass.h>

using namespace mlir;

namespace voltaic::tiling {
namespace {

struct ChunkPass : PassWrapper<ChunkPass, OperationPass<func::FuncOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ChunkPass)
  ChunkPass() = default;
  ChunkPass(const ChunkPass &other) : PassWrapper(other) {}

  StringRef getArgument() const override { return "vt-chunk"; }
  StringRef getDescription() const override { return "Take the batch a few rows at a time"; }
  void runOnOperation() override {
    if (rows > 0 && rows < batchRowsOf(getOperation()))
      chunkBatch(getOperation(), rows);
  }

  Option<int64_t> rows{*this, "rows", llvm::cl::desc("The rows in a chunk"), llvm::cl::init(1)};
};

} // namespace

void registerPasses() { PassRegistration<ChunkPass>(); }

} // namespace voltaic::tiling
