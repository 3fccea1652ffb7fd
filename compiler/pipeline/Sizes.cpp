#include "compiler/pipeline/Sizes.h"

#include "compiler/ir/Tiles.h"
#include "compiler/tiling/Sum.h"

using namespace mlir;

namespace voltaic::pipeline {
namespace {

/// An f32 sum loses terms beyond this length. The front end adds long sums in blocks, but it cannot
/// do so over the batch, where chunks and ranks rely on chains to keep the bits.
constexpr int64_t kMaxTermsInOneSum = int64_t{1} << 28;

/// Finds the op with the largest stored tensor, iteration domain or sum, and gives that size.
std::pair<Operation *, int64_t> findLargest(Operation *fused) {
  std::pair<Operation *, int64_t> largest{fused, 0};
  fused->walk([&](Operation *op) {
    auto count = [&](ArrayRef<int64_t> sizes) {
      if (int64_t elements = ShapedType::getNumElements(sizes); elements > largest.second)
        largest = {op, elements};
    };
    if (auto group = dyn_cast<vt::GroupOp>(op)) {
      count(ArrayRef<int64_t>(vt::tileSizesOf(group)).take_front(group.getSizes().size()));
      count(group.getSummed());
    }
    if (isa<vt::GroupOp, vt::ScanOp>(op))
      for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
        count(vt::storedTypeOf(tensor).getShape());
  });
  return largest;
}

} // namespace

LogicalResult checkSums(ModuleOp optimized) {
  WalkResult walk = optimized.walk([](Operation *op) -> WalkResult {
    std::optional<tiling::Sum> sum = tiling::Sum::of(op);
    if (!sum || sum->terms <= kMaxTermsInOneSum)
      return success();
    return emitError(op->getLoc())
           << "a sum over the batch or in a gradient may have 2^28 terms, since a longer one loses "
              "them in f32, but this needs "
           << sum->terms << "; take fewer rows in a step";
  });
  return failure(walk.wasInterrupted());
}

bool exceeds(Operation *fused, const SizeLimit &limit) {
  return findLargest(fused).second > limit.elements;
}

LogicalResult checkSizes(ModuleOp fused, const SizeLimit &limit) {
  auto [op, elements] = findLargest(fused);
  if (elements <= limit.elements)
    return success();
  return emitError(op->getLoc())
         << limit.where << " a tensor or a sum may have " << limit.elements
         << " elements, but this has " << elements
         << " at once; try a smaller `batch`, with `gradient_accumulation` to make up for it";
}

} // namespace voltaic::pipeline
