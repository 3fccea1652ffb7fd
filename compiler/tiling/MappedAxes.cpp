// Follows an axis of `vmap` through the ops whose `vt.vmap` lists it, gradients included. Any axis
// can be taken in chunks without changing a bit, so a wrong guess costs only memory.
#include "compiler/tiling/SlicedRegion.h"

using namespace mlir;

namespace voltaic::tiling {
namespace {

/// The axis of `result` at which the forward pass puts `axis`, if that fits the result.
std::optional<int64_t> usualPlace(OpResult result, vt::MappedAxisAttr axis) {
  SmallVector<vt::MappedAxisAttr> axes = vt::mappedAxesOf(result.getOwner());
  int64_t place = llvm::find(axes, axis) - axes.begin();
  bool fits = place < std::ssize(axes) && place < vt::rankOf(result) && axis.getCount() > 1 &&
              vt::shapeOf(result)[place] == axis.getCount() &&
              operandAxesOf(result, place, axis.getCount());
  return fits ? std::optional(place) : std::nullopt;
}

class RegionFinder {
public:
  explicit RegionFinder(vt::MappedAxisAttr axis) : axis(axis), region{axis.getCount()} {}

  SlicedRegion run(Block &block) && {
    for (Operation &op : block) {
      if (isView(&op) || llvm::is_contained(vt::mappedAxesOf(&op), axis))
        for (OpResult result : op.getResults())
          follow(result);
      findBarriers(op);
    }
    return std::move(region);
  }

private:
  void follow(OpResult result) {
    Operation *op = result.getOwner();
    bool isReached =
        llvm::any_of(op->getOperands(), [&](Value one) { return places.contains(one); });
    std::optional<int64_t> usual = isReached ? std::nullopt : usualPlace(result, axis);
    for (int64_t place : llvm::seq(vt::rankOf(result))) {
      std::optional<vt::Shape> axes = vt::shapeOf(result)[place] % axis.getCount() == 0
                                          ? operandAxesOf(result, place, axis.getCount())
                                          : std::nullopt;
      if (!axes)
        continue;
      bool continues = false;
      for (OpOperand &operand : op->getOpOperands())
        if (places.lookup_or(operand.get(), kNowhere) == (*axes)[operand.getOperandNumber()]) {
          inside.insert(&operand);
          continues = true;
        }
      if (continues || place == usual) {
        places[result] = place;
        region.ops.insert(op);
        return;
      }
    }
  }

  void findBarriers(Operation &op) {
    std::vector<Barrier> barriers;
    for (OpOperand &operand : op.getOpOperands())
      if (places.contains(operand.get()) && !inside.contains(&operand))
        barriers.push_back({&operand, places.at(operand.get())});
    std::optional<Sum> sum = Sum::of(&op);
    if (sum && !barriers.empty() && !region.ops.contains(&op) &&
        llvm::all_of(barriers, [&](const Barrier &barrier) {
          return sum->axes[barrier.use->getOperandNumber()] == barrier.axis;
        }))
      region.sums.push_back(*sum);
    else
      llvm::append_range(region.barriers, barriers);
  }

  static constexpr int64_t kNowhere = -2;
  vt::MappedAxisAttr axis;
  SlicedRegion region;
  /// The axis that holds the slices, for each tensor that has them.
  DenseMap<Value, int64_t> places;
  /// The uses whose op needs only a chunk of the tensor for each chunk of its result.
  DenseSet<OpOperand *> inside;
};

} // namespace

SmallVector<vt::MappedAxisAttr> findMappedAxes(func::FuncOp entry) {
  SmallVector<vt::MappedAxisAttr> axes;
  entry.walk([&](Operation *op) {
    for (vt::MappedAxisAttr axis : vt::mappedAxesOf(op))
      if (!llvm::is_contained(axes, axis) && !isView(op) && op->getNumOperands() > 0 &&
          op->getNumResults() > 0 && usualPlace(op->getResult(0), axis))
        axes.push_back(axis);
  });
  return axes;
}

SlicedRegion findMappedRegion(Block &block, vt::MappedAxisAttr axis) {
  return RegionFinder(axis).run(block);
}

} // namespace voltaic::tiling
