// A short batch must give exactly what a program compiled for that many rows gives. Where padding
// is shown to do so, one entry serves all sizes. Elsewhere each known size gets an entry.
#pragma once

#include "compiler/autograd/Padding.h"
#include "compiler/frontend/Interpreter.h"
#include "runtime/abi/Fields.h"

namespace voltaic::frontend {

/// An entry as it was traced for one size of batch, with its `vt.batch` markers.
struct TracedEntry {
  mlir::func::FuncOp function;
  int64_t rows = 0;
  std::vector<Trace::Decision> decisions = {};
  /// The results that count for full batches alone: see `isolateRecords`.
  std::vector<unsigned> isolatedRecords = {};
};

class ShortBatches {
public:
  /// Adds an entry with that key to the end of the module.
  using Tracer = llvm::function_ref<TracedEntry(const EntryKey &key, int64_t rows)>;

  /// Traces the entry for a full batch, and finds out whether it may be padded.
  ShortBatches(Interpreter &interpreter, const EntryKey &key, int64_t rows, Tracer tracer);

  const TracedEntry &full() const { return full_; }
  const std::optional<vt::Cause> &interaction() const { return analysis_.interaction(); }
  /// Why a short batch cannot be padded, if it cannot.
  const std::optional<vt::Cause> &obstacle() const { return obstacle_; }
  /// Looks for an obstacle in a trace for another size of at least two rows.
  void compareWith(const TracedEntry &other);

  /// Adds an entry for the last batch of each of `totals` if it needs one, and returns all entries.
  /// A size that needs one but does not compile is an error only for the totals that are
  /// `required`.
  std::vector<mlir::func::FuncOp> finish(llvm::ArrayRef<int64_t> totals,
                                         llvm::ArrayRef<int64_t> required);

private:
  /// Nothing if the script does not compile for that size.
  std::optional<TracedEntry> tryTrace(int64_t rows);
  /// Repeats a trace that has failed, so that its error is reported.
  void failToTrace(int64_t rows);

  Interpreter &interpreter_;
  EntryKey key_;
  Tracer tracer_;
  TracedEntry full_;
  vt::PaddingAnalysis analysis_;
  std::optional<vt::Cause> obstacle_;
  /// The script names the batch's size, so there is no smaller program to compare with.
  bool hasFixedSize_ = false;
};

} // namespace voltaic::frontend
