#include "compiler/tiling/AxisMap.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::tiling {
namespace {

using vt::Shape;

/// Follows the slices back through the body. An op there that mixes them needs no operand in
/// chunks.
std::optional<Shape> operandAxesOfScan(vt::ScanOp scan, unsigned result, int64_t axis,
                                       int64_t count) {
  Shape axes(scan.getNumOperands(), kInvariant);
  bool isStacked = result >= scan.getCarriedCount();
  if (isStacked && axis == 0) {
    std::fill_n(axes.begin(), scan.getSequences().size(), 0);
    return scan.getCarriedCount() == 0 ? std::optional(axes) : std::nullopt;
  }
  llvm::SetVector<std::pair<Value, int64_t>> needed;
  needed.insert({scan.getYield()->getOperand(result), axis - isStacked});
  for (size_t next = 0; next < needed.size(); ++next) {
    auto [value, along] = needed[next];
    if (auto argument = dyn_cast<BlockArgument>(value)) {
      unsigned index = argument.getArgNumber();
      axes[index] = along + scan.isSequence(index);
      if (index < scan.getCarriedCount())
        needed.insert({scan.getYield()->getOperand(index), along});
    } else if (auto inner = operandAxesOf(cast<OpResult>(value), along, count)) {
      for (auto [operand, operandAxis] :
           llvm::zip_equal(value.getDefiningOp()->getOperands(), *inner))
        if (operandAxis != kInvariant)
          needed.insert({operand, operandAxis});
    }
  }
  return axes;
}

} // namespace

std::optional<Shape> operandAxesOf(OpResult result, int64_t axis, int64_t count) {
  Operation *op = result.getOwner();
  if (auto scan = dyn_cast<vt::ScanOp>(op))
    return operandAxesOfScan(scan, result.getResultNumber(), axis, count);
  // An iota depends on its position, but the slicer adds the chunk's offset to it.
  if (isa<vt::IotaOp>(op))
    return Shape();
  auto indexed = dyn_cast<vt::IndexedOp>(op);
  return indexed ? indexed.getIterationSpace().operandAxes(axis, count, vt::Match::BySlice)
                 : std::nullopt;
}

} // namespace voltaic::tiling
