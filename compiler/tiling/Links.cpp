#include "compiler/tiling/Links.h"

#include "compiler/ir/Indices.h"
#include "compiler/ir/Part.h"

#include <llvm/ADT/SetVector.h>
#include <llvm/ADT/TypeSwitch.h>

using namespace mlir;

namespace voltaic::tiling {
namespace {

using vt::Shape;
using Links = std::optional<Shape>;

int64_t placeIn(ArrayRef<int64_t> axes, int64_t axis) {
  const int64_t *found = llvm::find(axes, axis);
  return found == axes.end() ? kWhole : found - axes.begin();
}

Links ofBroadcast(vt::BroadcastOp op, int64_t axis) {
  int64_t from = placeIn(op.getAxes(), axis);
  return Shape{from != kWhole && vt::shapeOf(op.getInput())[from] > 1 ? from : kWhole};
}

Links ofReshape(vt::ReshapeOp op, int64_t axis, int64_t count) {
  int64_t before = llvm::product_of(vt::shapeOf(op).take_front(axis));
  int64_t seen = 1;
  for (auto [from, size] : llvm::enumerate(vt::shapeOf(op.getInput()))) {
    if (seen == before && size % count == 0)
      return Shape{static_cast<int64_t>(from)};
    seen *= size;
  }
  return std::nullopt;
}

/// A step of one case must move one index by one case, and the first case must read only the first.
Links ofWindow(vt::WindowOp op, int64_t axis, int64_t count) {
  Shape oneCase(vt::shapeOf(op));
  oneCase[axis] /= count;
  AffineExpr loop = getAffineDimExpr(axis, op.getContext());
  int64_t linked = kWhole;
  for (auto [from, index] : llvm::enumerate(op.getMap().getResults())) {
    if (!index.isFunctionOfDim(axis))
      continue;
    int64_t size = vt::shapeOf(op.getInput())[from];
    AffineExpr step =
        simplifyAffineExpr(index.replace(loop, loop + oneCase[axis]) - index, oneCase.size(), 0);
    if (step == 0)
      continue;
    if (linked != kWhole || size % count != 0 || step != size / count ||
        !vt::staysInside(index, oneCase, size / count))
      return std::nullopt;
    linked = static_cast<int64_t>(from);
  }
  return Shape{linked};
}

Links ofGather(vt::GatherOp op, int64_t axis) {
  if (axis >= vt::rankOf(op.getIds()))
    return Shape{axis + vt::rankOf(op.getTable()) - vt::rankOf(op), kWhole};
  return Shape{axis < op.getSharedAttr().getInt() ? axis : kWhole, axis};
}

Links ofScatter(vt::ScatterAddOp op, int64_t axis) {
  int64_t shared = op.getSharedAttr().getInt();
  if (axis == shared)
    return std::nullopt;
  return axis < shared ? Shape{axis, axis}
                       : Shape{axis + vt::rankOf(op.getUpdates()) - vt::rankOf(op), kWhole};
}

Links ofReduce(vt::ReduceOp op, int64_t axis) {
  for (int64_t summed : op.getAxes())
    axis += summed <= axis ? 1 : 0;
  return Shape{axis};
}

Links ofScan(vt::ScanOp scan, unsigned result, int64_t axis, int64_t count) {
  Shape links(scan.getNumOperands(), kWhole);
  bool isStacked = result >= scan.getCarriedCount();
  if (isStacked && axis == 0) {
    std::fill_n(links.begin(), scan.getSequences().size(), 0);
    return scan.getCarriedCount() == 0 ? Links(links) : std::nullopt;
  }
  llvm::SetVector<std::pair<Value, int64_t>> needed;
  needed.insert({scan.getYield()->getOperand(result), axis - isStacked});
  for (size_t next = 0; next < needed.size(); ++next) {
    auto [value, along] = needed[next];
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      unsigned index = argument.getArgNumber();
      links[index] = along + scan.isSequence(index);
      if (index < scan.getCarriedCount())
        needed.insert({scan.getYield()->getOperand(index), along});
    } else if (Links inner = linksOf(cast<OpResult>(value), along, count)) {
      for (auto [operand, link] : llvm::zip_equal(value.getDefiningOp()->getOperands(), *inner))
        if (link != kWhole)
          needed.insert({operand, link});
    }
  }
  return links;
}

} // namespace

Links linksOf(OpResult result, int64_t axis, int64_t count) {
  Operation *op = result.getOwner();
  Links links =
      TypeSwitch<Operation *, Links>(op)
          .Case([&](vt::ElementwiseOp) { return Shape(op->getNumOperands(), axis); })
          .Case([](vt::IotaOp) { return Shape(); })
          .Case([](vt::ConstantOp it) { return it.getValue().isSplat() ? Shape() : Links(); })
          .Case([&](vt::BroadcastOp it) { return ofBroadcast(it, axis); })
          .Case([&](vt::TransposeOp it) { return Shape{it.getAxes()[axis]}; })
          .Case([&](vt::ReshapeOp it) { return ofReshape(it, axis, count); })
          .Case([&](vt::WindowOp it) { return ofWindow(it, axis, count); })
          .Case([&](vt::GatherOp it) { return ofGather(it, axis); })
          .Case([&](vt::ScatterAddOp it) { return ofScatter(it, axis); })
          .Case([&](vt::ReduceOp it) { return ofReduce(it, axis); })
          .Case([&](vt::ContractOp it) {
            return Shape{placeIn(it.getLhsLoops(), axis), placeIn(it.getRhsLoops(), axis)};
          })
          .Case([&](vt::ScanOp it) { return ofScan(it, result.getResultNumber(), axis, count); })
          .Default(std::nullopt);
  if (!links)
    return std::nullopt;
  // A sum also has its bounds, and perhaps a start.
  links->resize(op->getNumOperands(), kWhole);
  if (std::optional<vt::Part> part = vt::Part::of(op); part && part->hasStart)
    links->back() = axis;
  return links;
}

} // namespace voltaic::tiling
