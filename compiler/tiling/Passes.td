// This folder's rewrites as passes, with the sizes that Budget.cpp would otherwise choose.
include "compiler/ir/PerGraphPass.td"

def ChunkPass : PerGraphPass<"vt-chunk"> {
  let summary = "Runs the batch in micro-batches, or each vmap in chunks, with the same bits";
  let options = [Option<"rows", "rows", "int64_t", "0", "The rows in a micro-batch, or 0 for all">,
                 Option<"cases", "cases", "int64_t", "0", "The cases in a chunk, or 0 for all">];
}
