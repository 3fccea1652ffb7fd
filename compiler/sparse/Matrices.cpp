// Finds the weights that a model multiplies by.
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"
#include "compiler/sparse/Patterns.h"

#include <llvm/ADT/StringSet.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <numeric>

using namespace mlir;

namespace voltaic::sparse {
namespace {

/// The tensor of which `tensor` is a view or a capture, or null if it is computed.
Value sourceOf(Value tensor) {
  if (isa<BlockArgument>(tensor))
    return schedule::capturedAs(tensor);
  Operation *op = tensor.getDefiningOp();
  bool rearranges =
      isa<vt::TransposeOp, vt::ReshapeOp, vt::BroadcastOp, vt::StopGradientOp>(op) &&
      vt::typeOf(op->getOperand(0)).getNumElements() == vt::typeOf(tensor).getNumElements();
  return rearranges ? op->getOperand(0) : Value();
}

/// The name of the state that `tensor` is a view of, or nothing.
StringRef stateBehind(Value tensor) {
  while (Value source = sourceOf(tensor))
    tensor = source;
  auto argument = dyn_cast<BlockArgument>(tensor);
  bool isPort = argument && isa<func::FuncOp>(argument.getOwner()->getParentOp());
  return isPort && schedule::stateOf(argument) ? schedule::stateOf(argument).getValue()
                                               : StringRef();
}

std::vector<int32_t> transposed(const std::vector<int32_t> &places, ArrayRef<int64_t> shape,
                                ArrayRef<int64_t> axes) {
  std::vector<int32_t> result;
  schedule::forEachOffset(applyPermutation(shape, axes),
                          applyPermutation(computeStrides(shape), axes), 0,
                          [&](int64_t position) { result.push_back(places[position]); });
  return result;
}

/// For each element of a view, its position in the state behind it.
std::vector<int32_t> placesOf(Value view) {
  if (auto transpose = view.getDefiningOp<vt::TransposeOp>())
    return transposed(placesOf(transpose.getInput()), vt::shapeOf(transpose.getInput()),
                      transpose.getAxes());
  if (Value source = sourceOf(view))
    return placesOf(source);
  std::vector<int32_t> places(vt::typeOf(view).getNumElements());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

Matrix describe(vt::StateOp weight, Value factor, ArrayRef<int64_t> loops, int64_t firstSummed) {
  auto axes = llvm::to_vector(llvm::seq(std::ssize(loops)));
  llvm::sort(axes, [&](int64_t a, int64_t b) { return loops[a] < loops[b]; });
  Matrix matrix{weight.getName().str(), weight.getLoc()};
  for (int64_t axis : axes) {
    int64_t size = vt::shapeOf(factor)[axis];
    if (loops[axis] < firstSummed)
      matrix.outputs *= size;
    else
      matrix.taps *= std::exchange(matrix.channels, size);
  }
  matrix.places = transposed(placesOf(factor), vt::shapeOf(factor), axes);
  return matrix;
}

} // namespace

std::vector<Matrix> findMatrices(func::FuncOp function) {
  llvm::StringMap<vt::StateOp> unseen;
  for (vt::StateOp state : function->getParentOfType<ModuleOp>().getOps<vt::StateOp>())
    if (state.getKind() == vt::StateKind::Weight)
      unseen[state.getName()] = state;
  llvm::StringSet<> tables;
  function.walk([&](vt::GatherOp gather) { tables.insert(stateBehind(gather.getTable())); });

  std::vector<Matrix> matrices;
  function.walk([&](vt::ContractOp product) {
    for (auto [factor, loops] : {std::pair(product.getLhs(), product.getLhsLoops()),
                                 {product.getRhs(), product.getRhsLoops()}}) {
      StringRef name = stateBehind(factor);
      if (vt::StateOp weight = unseen.lookup(name); weight && loops.size() > 1) {
        matrices.push_back(describe(weight, factor, loops, vt::rankOf(product)));
        matrices.back().isLookedUp = tables.contains(name);
        unseen.erase(name);
      }
    }
  });
  return matrices;
}

} // namespace voltaic::sparse
