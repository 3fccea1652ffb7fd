#include "compiler/step/ShortBatches.h"

#include "compiler/step/WholeBatches.h"
#include "runtime/support/Counted.h"

namespace voltaic::step {
namespace {

std::vector<vt::ConstantOp> splatsOf(mlir::func::FuncOp entry) {
  std::vector<vt::ConstantOp> splats;
  entry.walk([&](vt::ConstantOp constant) {
    if (constant.getValue().isSplat())
      splats.push_back(constant);
  });
  return splats;
}

/// A trace for one row lacks the broadcasts of a larger one, so only constants can be compared.
std::optional<vt::Cause> findOtherConstant(mlir::func::FuncOp full, mlir::func::FuncOp oneRow) {
  const std::vector<vt::ConstantOp> own = splatsOf(full);
  const std::vector<vt::ConstantOp> theirs = splatsOf(oneRow);
  auto valueOf = [](vt::ConstantOp splat) {
    return splat.getValue().getSplatValue<mlir::Attribute>();
  };
  for (auto [one, other] : llvm::zip(own, theirs))
    if (own.size() == theirs.size() && valueOf(one) != valueOf(other))
      return vt::Cause{one->getLoc(), "computes with the size of the batch"};
  return std::nullopt;
}

} // namespace

ShortBatches::ShortBatches(Tape &tape, Client &client, const Specialization &full, Tracer tracer)
    : tape_(tape), client_(client), spec_(full), tracer_(tracer), full_(tracer(full)),
      analysis_(full_.function), obstacle_(analysis_.forwardInteraction()) {
  if (obstacle_ || full.rows == 1)
    return;
  // The probe stands for the sizes that only the runtime will know. One row would not do, since an
  // axis of that length needs no broadcast and so gives another graph.
  std::optional<TracedEntry> probe = tryTrace(full.rows == 2 ? 3 : 2);
  hasFixedSize_ = !probe;
  if (probe) {
    compareWith(*probe);
    probe->function.erase();
  }
}

void ShortBatches::compareWith(const TracedEntry &other) {
  if (obstacle_)
    return;
  vt::PaddingAnalysis analysis(other.function);
  obstacle_ = other.rows < full_.rows ? analysis_.findDifference(analysis, full_.isolatedRecords)
                                      : analysis.findDifference(analysis_, full_.isolatedRecords);
  // Equal graphs are not enough, as two sizes may take the same branch where a third would not.
  for (auto [own, theirs] : llvm::zip(full_.decisions, other.decisions))
    if (!obstacle_ && own.margin != theirs.margin)
      obstacle_ = {own.place, "decides by the size of the batch"};
}

std::optional<TracedEntry> ShortBatches::tryTrace(int64_t rows) {
  mlir::Block &module = *full_.function->getBlock();
  mlir::Operation *last = &module.back();
  std::optional<TracedEntry> traced;
  if (!client_.speculate(
          [&] { traced = tracer_({spec_.key.shortBatch(rows), rows, spec_.length}); }))
    while (&module.back() != last)
      module.back().erase();
  return traced;
}

std::vector<mlir::func::FuncOp> ShortBatches::finish(llvm::ArrayRef<int64_t> totals,
                                                     llvm::ArrayRef<int64_t> required) {
  llvm::SmallMapVector<int64_t, std::optional<TracedEntry>, 4> shorter;
  for (int64_t total : totals) {
    int64_t rest = total % full_.rows;
    if (rest == 0 || shorter.contains(rest))
      continue;
    const std::optional<TracedEntry> &traced = shorter[rest] = tryTrace(rest);
    if (traced && rest > 1)
      compareWith(*traced);
    else if (traced && !obstacle_ && !hasFixedSize_ && full_.isolatedRecords.empty())
      obstacle_ = findOtherConstant(full_.function, traced->function);
  }
  for (int64_t total : required)
    if (int64_t rest = total % full_.rows; obstacle_ && rest != 0 && !shorter[rest]) {
      // The trace that has failed is repeated, so that its error is reported.
      const std::string reason =
          fmt::format("this is also compiled for a last batch of {}, since {}",
                      rt::counted(rest, "row"), obstacle_->describe());
      tracer_({spec_.key.shortBatch(rest), rest, spec_.length, {{Site::Statement, reason}}});
      tape_.fail({"the model does not compile for its last batch"});
    }

  std::vector<mlir::func::FuncOp> entries{full_.function};
  for (auto &[rest, traced] : shorter) {
    if (!traced)
      continue;
    if (!obstacle_ && full_.isolatedRecords.empty() &&
        !(rest == 1 && (hasFixedSize_ || analysis_.reordersTermsOfRow()))) {
      traced->function.erase();
      continue;
    }
    entries.push_back(traced->function);
    if (auto mixing = vt::PaddingAnalysis(traced->function).interaction())
      takeWholeBatches(traced->function, rest, mixing);
  }

  if (obstacle_)
    vt::setCause(full_.function, vt::kPaddingObstacleAttr, *obstacle_);
  if (interaction() && obstacle_)
    takeWholeBatches(full_.function, full_.rows, interaction());
  else if (interaction())
    maskPadding(full_.function);
  return entries;
}

} // namespace voltaic::step
