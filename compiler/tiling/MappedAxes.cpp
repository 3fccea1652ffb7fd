// Follows an axis of `vmap` through the ops that it made and through their gradients, which have
// the same locations. Any axis can be cut without changing a bit, so a wrong guess costs only
// memory.
#include "compiler/tiling/Cuts.h"

using namespace mlir;

namespace voltaic::tiling {
namespace {

/// The place of `axis` in `result`, if the forward pass made that.
std::optional<int64_t> usualPlace(OpResult result, const vt::MappedAxis &axis) {
  SmallVector<vt::MappedAxis> axes = vt::mappedAxesAt(result.getLoc());
  int64_t place = llvm::find(axes, axis) - axes.begin();
  bool fits = place < std::ssize(axes) && place < vt::rankOf(result) && axis.count > 1 &&
              vt::shapeOf(result)[place] == axis.count && linksOf(result, place, axis.count);
  return fits ? std::optional(place) : std::nullopt;
}

class Follower {
public:
  explicit Follower(const vt::MappedAxis &axis) : axis(axis), work{axis.count} {}

  Work run(Block &block) && {
    for (Operation &op : block) {
      if (isView(&op) || llvm::is_contained(vt::mappedAxesAt(op.getLoc()), axis))
        for (OpResult result : op.getResults())
          follow(result);
      findCuts(op);
    }
    return std::move(work);
  }

private:
  void follow(OpResult result) {
    Operation *op = result.getOwner();
    bool isReached =
        llvm::any_of(op->getOperands(), [&](Value one) { return places.contains(one); });
    std::optional<int64_t> usual = isReached ? std::nullopt : usualPlace(result, axis);
    for (int64_t place : llvm::seq(vt::rankOf(result))) {
      std::optional<vt::Shape> links = vt::shapeOf(result)[place] % axis.count == 0
                                           ? linksOf(result, place, axis.count)
                                           : std::nullopt;
      if (!links)
        continue;
      bool isLinked = false;
      for (OpOperand &operand : op->getOpOperands())
        if (places.lookup_or(operand.get(), kNowhere) == (*links)[operand.getOperandNumber()]) {
          inside.insert(&operand);
          isLinked = true;
        }
      if (isLinked || place == usual) {
        places[result] = place;
        work.ops.insert(op);
        return;
      }
    }
  }

  void findCuts(Operation &op) {
    std::vector<Cut> cuts;
    for (OpOperand &operand : op.getOpOperands())
      if (places.contains(operand.get()) && !inside.contains(&operand))
        cuts.push_back({&operand, places.at(operand.get())});
    std::optional<Sum> sum = Sum::of(&op);
    if (sum && !cuts.empty() && !work.ops.contains(&op) && llvm::all_of(cuts, [&](const Cut &cut) {
          return sum->axes[cut.use->getOperandNumber()] == cut.axis;
        }))
      work.sums.push_back(*sum);
    else
      llvm::append_range(work.cuts, cuts);
  }

  static constexpr int64_t kNowhere = -2;
  const vt::MappedAxis &axis;
  Work work;
  DenseMap<Value, int64_t> places;
  /// The uses by ops that need only a piece for each piece of their own.
  DenseSet<OpOperand *> inside;
};

} // namespace

SmallVector<vt::MappedAxis> mappedAxesOf(func::FuncOp entry) {
  SmallVector<vt::MappedAxis> axes;
  entry.walk([&](Operation *op) {
    for (const vt::MappedAxis &axis : vt::mappedAxesAt(op->getLoc()))
      if (!llvm::is_contained(axes, axis) && !isView(op) && op->getNumOperands() > 0 &&
          op->getNumResults() > 0 && usualPlace(op->getResult(0), axis))
        axes.push_back(axis);
  });
  return axes;
}

Work findMappedWork(Block &block, const vt::MappedAxis &axis) { return Follower(axis).run(block); }

} // namespace voltaic::tiling
