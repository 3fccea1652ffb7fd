// A short batch must give exactly what a program compiled for that many rows gives. Where padding
// is shown to do so, one entry serves all sizes. Elsewhere each known size gets an entry.
#pragma once

#include "compiler/autograd/Padding.h"
#include "compiler/step/Entry.h"

namespace voltaic::step {

class ShortBatches {
public:
  /// Adds the entry for a specialization to the end of the module.
  using Tracer = llvm::function_ref<TracedEntry(const Specialization &)>;

  /// Traces the entry for a full batch, and finds out whether it may be padded.
  ShortBatches(Tape &tape, Client &client, const Specialization &full, Tracer tracer);

  const TracedEntry &full() const { return full_; }
  const std::optional<vt::Cause> &interaction() const { return analysis_.interaction(); }
  /// Why a short batch cannot be padded, if it cannot.
  const std::optional<vt::Cause> &obstacle() const { return obstacle_; }
  /// Looks for an obstacle in a trace for another size of at least two rows.
  void compareWith(const TracedEntry &other);

  /// Adds an entry for the last batch of each of `totals` if it needs one, and returns all entries.
  /// A size that needs one but does not compile is an error only for the `required` totals.
  std::vector<mlir::func::FuncOp> finish(llvm::ArrayRef<int64_t> totals,
                                         llvm::ArrayRef<int64_t> required);

private:
  /// Gives nothing if the model does not compile for that size.
  std::optional<TracedEntry> tryTrace(int64_t rows);

  Tape &tape_;
  Client &client_;
  Specialization spec_;
  Tracer tracer_;
  TracedEntry full_;
  vt::PaddingAnalysis analysis_;
  std::optional<vt::Cause> obstacle_;
  /// Whether the model compiles only for the full size, so that nothing can be compared with it.
  bool hasFixedSize_ = false;
};

} // namespace voltaic::step
