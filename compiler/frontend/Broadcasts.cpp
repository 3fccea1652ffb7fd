// Broadcasting aligns the last axes, so in a loss [batch] against [batch, 1] gives [batch, batch].
// That is refused, unless the loss itself has made the axis that pairs the rows.
#include "compiler/frontend/Ancestry.h"
#include "compiler/frontend/Mistakes.h"

#include <bit>

namespace voltaic::frontend {
namespace {

mlir::Value beforeBroadcast(mlir::Value x) {
  auto broadcast = x.getDefiningOp<vt::BroadcastOp>();
  return broadcast ? broadcast.getInput() : x;
}

int64_t elementsIn(mlir::Value x) { return vt::typeOf(x).getNumElements(); }

/// Follows the rows of a measure's arguments through its operations.
class PairingSearch {
public:
  PairingSearch(Tape &tape, const Value &output, const Value &target) : tape_(tape) {
    arguments_ = tensorsIn(target);
    llvm::append_range(arguments_, tensorsIn(output));
    for (auto [index, tensor] : llvm::enumerate(arguments_))
      sources_[tensor] |= std::rotl(kTarget, static_cast<int>(index));
  }

  void visit(mlir::Operation &op) {
    if (llvm::isa<vt::ElementwiseOp>(op))
      for (mlir::Value first : op.getOperands())
        for (mlir::Value second : op.getOperands())
          compare(op, first, second);
    for (mlir::OpOperand &operand : op.getOpOperands())
      if (uint64_t sources = sources_.lookup(operand.get()); sources && keepsFirstAxis(operand))
        sources_[op.getResult(0)] |= sources;
  }

private:
  static constexpr uint64_t kTarget = 1;

  void compare(mlir::Operation &op, mlir::Value first, mlir::Value second) const {
    mlir::Value wide = beforeBroadcast(first);
    mlir::Value narrow = beforeBroadcast(second);
    if (!sources_.contains(first) || !sources_.contains(narrow))
      return;
    if (!sources_.contains(second) && pairsRowsByMistake(first, wide, narrow))
      throw Error("{} against {} broadcasts to {}, which compares values that do not belong "
                  "together",
                  showType(wide), showType(narrow), showShape(vt::shapeOf(first)))
          .at(tape_.spanOf(&op))
          .help("give both one shape, as with `reshape(target, output.shape)`; if every row should "
                "meet every other, write `a[:, none]` and `b[none, :]`");
    if (llvm::isa<vt::SubOp>(op) && wide != first && llvm::is_contained(arguments_, wide) &&
        second == arguments_.front())
      throw Error("the output {} is repeated to meet the target {}, so one value would predict "
                  "several",
                  showType(wide), showType(second))
          .at(tape_.spanOf(&op))
          .help("give the model an output for each target; if this is meant, use `repeat`");
  }

  /// Whether it is a mistake that the rows of `narrow` meet a later axis of `wide` in `first`.
  bool pairsRowsByMistake(mlir::Value first, mlir::Value wide, mlir::Value narrow) const {
    const uint64_t ours = sources_.lookup(first);
    const uint64_t theirs = sources_.lookup(narrow);
    const bool isOuterProduct = elementsIn(first) > std::max(elementsIn(wide), elementsIn(narrow));
    if (!isOuterProduct)
      return vt::shapeOf(first).front() > 1 && llvm::is_contained(arguments_, wide) &&
             (ours & theirs) == 0;
    // Pairing the rows of one tensor with themselves is the usual way to write their distances.
    if (ours == theirs && std::has_single_bit(ours))
      return false;
    auto reshape = wide.getDefiningOp<vt::ReshapeOp>();
    const bool hasNewAxis = reshape && !llvm::is_contained(arguments_, wide) &&
                            vt::rankOf(reshape.getInput()) == vt::rankOf(narrow) &&
                            !reshape.getInput().getDefiningOp<vt::ReduceOp>();
    const bool makesPairs = hasNewAxis && vt::shapeOf(wide)[1] == 1;
    return !makesPairs || (vt::rankOf(narrow) == 1 && ours != theirs);
  }

  Tape &tape_;
  /// The target, and then the parts of the output.
  llvm::SmallVector<mlir::Value> arguments_;
  /// For each tensor whose first axis is the rows, a bit for each argument that they come from.
  llvm::DenseMap<mlir::Value, uint64_t> sources_;
};

} // namespace

Value callRowByRow(Interpreter &interpreter, const Value &measure, const Value &output,
                   const Value &target) {
  Tape &tape = interpreter.tape();
  mlir::Operation *start = tape.builder().intConstant(0).getDefiningOp();
  Value result = interpreter.call(measure, {{output, target}});
  if (tape.notes.hasFullSizes) {
    PairingSearch search(tape, output, target);
    for (mlir::Operation *op = start; op; op = op->getNextNode())
      search.visit(*op);
  }
  return result;
}

} // namespace voltaic::frontend
