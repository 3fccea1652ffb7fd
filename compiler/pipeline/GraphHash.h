// The identity of a model, by which a run refuses to resume after an edit.
#pragma once

#include <mlir/IR/BuiltinOps.h>

#include <string>

namespace voltaic::pipeline {

enum class HashScope {
  /// What decides the bits: the state, the entries' keys and ports, and the ops that their results
  /// need, in order. The checks are left out, since they can only stop a run.
  Bits,
  /// The same without the entries for short batches, which exist only where the data has such.
  BitsOfFullBatches,
  /// All that decides the code: also the checks, what is embedded and the ops that nothing needs.
  /// The places and messages that `Places` fills in are left out.
  Library,
};

/// A SHA-256 that depends neither on how the IR prints, nor on the names of its functions and
/// attributes, nor on source locations. Embedded weights count only for `Library`.
std::string hashGraph(mlir::ModuleOp graph, HashScope scope = HashScope::Bits);

/// The hash that a library of ABI 1 has for this graph, and that its runs have recorded.
std::string hashGraphAsAbi1(mlir::ModuleOp graph);

} // namespace voltaic::pipeline
