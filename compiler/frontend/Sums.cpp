// The kernels add in f32 only. Where an integer sum might pass 2^24, its terms are therefore cut
// into limbs of so few bits that each limb's sum is exact, and those sums are joined in i32.
#include "compiler/frontend/Sums.h"

#include "compiler/frontend/Integers.h"
#include "compiler/ir/Blocks.h"

namespace voltaic::frontend {
namespace {

using llvm::ArrayRef;
using vt::Elementwise;
using vt::GraphBuilder;

bool holdsFloats(mlir::Value x) { return isFloat(vt::dtypeOf(x)); }
mlir::Value asFloats(GraphBuilder &b, mlir::Value x) { return b.convert(x, b.getF32Type()); }
mlir::Value asIntegers(GraphBuilder &b, mlir::Value x) { return b.convert(x, b.getI32Type()); }

/// A bound on the absolute value of any sum of `terms` elements of `x`.
double sumBoundOf(mlir::Value x, int64_t terms) {
  return magnitudeOf(x) * static_cast<double>(terms);
}

mlir::Value withAxesOf(GraphBuilder &b, mlir::Value result, mlir::Value x, ArrayRef<int64_t> axes,
                       bool keepsAxes) {
  vt::Shape kept(vt::shapeOf(x));
  for (int64_t axis : axes)
    kept[axis] = 1;
  return keepsAxes ? b.reshape(result, kept) : result;
}

// ---- Limbs ----

/// An f32 tensor of whole numbers, which counts for 2^shift times as much.
struct Limb {
  mlir::Value value;
  int shift;
};

/// Cuts integers into limbs of `width` bits, lowest first. The last limb carries the sign.
llvm::SmallVector<Limb> limbsOf(GraphBuilder &b, mlir::Value x, int width) {
  auto bits = static_cast<int>(llvm::Log2_64_Ceil(std::max(1.0, magnitudeOf(x))));
  llvm::SmallVector<Limb> limbs;
  for (int shift = 0; shift == 0 || shift < bits; shift += width) {
    mlir::Value limb = shift == 0 ? x : b.apply(Elementwise::Sar, {x, b.intConstant(shift)});
    if (shift + width < bits)
      limb = b.apply(Elementwise::And, {limb, b.intConstant((1 << width) - 1)});
    limbs.push_back({asFloats(b, limb), shift});
  }
  return limbs;
}

/// Adds the limbs up in i32, which wraps on overflow.
mlir::Value joinLimbs(GraphBuilder &b, ArrayRef<Limb> limbs) {
  mlir::Value total;
  for (auto [value, shift] : limbs) {
    mlir::Value part = b.apply(Elementwise::Shl, {asIntegers(b, value), b.intConstant(shift)});
    total = total ? b.apply(Elementwise::Add, {total, part}) : part;
  }
  return total;
}

/// Applies `add`, which sums at most `terms` elements of an f32 tensor, to integers.
mlir::Value addByLimbs(GraphBuilder &b, mlir::Value x, int64_t terms,
                       llvm::function_ref<mlir::Value(mlir::Value)> add) {
  auto limbs = limbsOf(b, x, kExactBits - static_cast<int>(llvm::Log2_64_Ceil(terms)));
  for (Limb &limb : limbs)
    limb.value = add(limb.value);
  return joinLimbs(b, limbs);
}

// ---- Sums over axes ----

mlir::Value wrappingSum(GraphBuilder &b, mlir::Value x, ArrayRef<int64_t> axes) {
  // More terms would need more than four limbs.
  constexpr int64_t kMaxTerms = 1 << 16;
  if (axes.empty())
    return x;
  if (int64_t terms = vt::countTerms(x, axes); terms <= kMaxTerms)
    return addByLimbs(b, x, terms, [&](mlir::Value limb) { return b.sum(limb, axes); });
  if (axes.size() > 1)
    return wrappingSum(b, wrappingSum(b, x, axes.back()), axes.drop_back());
  return vt::sumInBlocks(b, x, axes.front(), [&](mlir::Value blocks, int64_t axis) {
    return wrappingSum(b, blocks, axis);
  });
}

/// A maximum of integers that f32 would round, found from their upper and then their lower halves.
mlir::Value wideMax(GraphBuilder &b, mlir::Value x, ArrayRef<int64_t> axes) {
  constexpr int kHalf = 16;
  auto halves = limbsOf(b, x, kHalf);
  mlir::Value upper = b.max(halves.back().value, axes);
  mlir::Value leads = b.apply(
      Elementwise::Eq, {halves.back().value, withAxesOf(b, upper, x, axes, /*keepsAxes=*/true)});
  mlir::Value lower =
      b.max(b.apply(Elementwise::Select, {leads, halves.front().value, b.floatConstant(0)}), axes);
  return joinLimbs(b, {{lower, 0}, {upper, kHalf}});
}

// ---- Products ----

/// The product of the sizes of the loops from `first` on.
int64_t termsOf(const Contraction &product, int64_t first) {
  int64_t terms = 1;
  for (auto [loop, size] : llvm::zip_equal(product.lhsLoops, vt::shapeOf(product.lhs)))
    terms *= loop >= first ? size : 1;
  return terms;
}

/// Splits the summed loops until no element of the result has more than `maxTerms` terms. The
/// result gains axes for the blocks, over which the caller must still sum.
Contraction inBlocks(GraphBuilder &b, Contraction product, int64_t maxTerms) {
  for (; termsOf(product, product.rank) > maxTerms; ++product.rank) {
    int64_t length = maxTerms / termsOf(product, product.rank + 1);
    auto cutFirstLoop = [&](mlir::Value &factor, vt::Shape &loops) {
      int64_t axis = llvm::find(loops, product.rank) - loops.begin();
      int64_t count = llvm::divideCeilSigned(vt::shapeOf(factor)[axis], length);
      factor = vt::blocksOf(b, factor, axis, count, length);
      for (int64_t &loop : loops)
        loop += loop >= product.rank ? 1 : 0;
      loops.insert(loops.begin() + axis, product.rank);
    };
    if (length > 1) {
      cutFirstLoop(product.lhs, product.lhsLoops);
      cutFirstLoop(product.rhs, product.rhsLoops);
    }
  }
  return product;
}

mlir::Value contractFloats(GraphBuilder &b, Contraction product) {
  product.lhs = asFloats(b, product.lhs);
  product.rhs = asFloats(b, product.rhs);
  bool isLong = termsOf(product, product.rank) > vt::kMaxTermsInChains;
  auto [lhs, lhsLoops, rhs, rhsLoops, rank] =
      isLong ? inBlocks(b, product, vt::kBlockLength) : product;
  return b.sum(b.contract(lhs, lhsLoops, rhs, rhsLoops, rank),
               llvm::to_vector(llvm::seq(product.rank, rank)));
}

mlir::Value wrappingProduct(GraphBuilder &b, const Contraction &product) {
  // The two factors and the count of their products each take a third of an f32's bits.
  constexpr int kWidth = kExactBits / 3;
  constexpr int kIntegerBits = 32;
  auto [lhs, lhsLoops, rhs, rhsLoops, rank] = inBlocks(b, product, 1 << kWidth);
  llvm::SmallVector<Limb> lefts = limbsOf(b, lhs, kWidth);
  llvm::SmallVector<Limb> rights = limbsOf(b, rhs, kWidth);
  llvm::SmallVector<Limb> limbs;
  for (const Limb &left : lefts)
    for (const Limb &right : rights)
      if (int shift = left.shift + right.shift; shift < kIntegerBits)
        limbs.push_back({b.contract(left.value, lhsLoops, right.value, rhsLoops, rank), shift});
  return wrappingSum(b, joinLimbs(b, limbs), llvm::to_vector(llvm::seq(product.rank, rank)));
}

// ---- Sums by id ----

/// Each block of ids is scattered into a table of its own, so long blocks save memory.
constexpr int64_t kIdsInBlock = 1 << 20;

/// The tables of the blocks lie along the result's first axis. The padding adds 0 to entry 0.
mlir::Value scatterInBlocks(GraphBuilder &b, mlir::Value updates, mlir::Value ids,
                            int64_t entries) {
  int64_t places = vt::typeOf(ids).getNumElements();
  vt::Shape shape{places};
  llvm::append_range(shape, vt::shapeOf(updates).drop_front(vt::rankOf(ids)));
  int64_t count = llvm::divideCeilSigned(places, kIdsInBlock);
  updates = vt::blocksOf(b, b.reshape(updates, shape), 0, count, kIdsInBlock);
  ids = vt::blocksOf(b, b.reshape(ids, places), 0, count, kIdsInBlock);
  return b.scatterAdd(updates, ids, entries, /*sharedAxes=*/1);
}

mlir::Value scatterFloats(GraphBuilder &b, mlir::Value updates, mlir::Value ids, int64_t entries) {
  updates = asFloats(b, updates);
  if (vt::typeOf(ids).getNumElements() <= vt::kMaxTermsInChains)
    return b.scatterAdd(updates, ids, entries);
  return b.sum(scatterInBlocks(b, updates, ids, entries), {0});
}

mlir::Value wrappingScatter(GraphBuilder &b, mlir::Value updates, mlir::Value ids,
                            int64_t entries) {
  if (int64_t places = vt::typeOf(ids).getNumElements(); places <= kIdsInBlock)
    return addByLimbs(b, updates, places,
                      [&](mlir::Value limb) { return b.scatterAdd(limb, ids, entries); });
  mlir::Value tables = addByLimbs(b, updates, kIdsInBlock, [&](mlir::Value limb) {
    return scatterInBlocks(b, limb, ids, entries);
  });
  return wrappingSum(b, tables, {0});
}

/// Chooses between a sum in f32, which is exact while `bound` is small, and one by limbs.
mlir::Value exactSum(Interpreter &in, double bound, mlir::Value estimate,
                     llvm::function_ref<mlir::Value()> byLimbs) {
  GraphBuilder &b = in.tape().builder();
  if (bound <= kMaxExact)
    return asIntegers(b, estimate);
  mlir::Value total = byLimbs();
  if (bound > INT32_MAX)
    stopOnOverflow(in, hasWrapped(b, total, estimate), "a sum");
  return total;
}

} // namespace

mlir::Value sumOver(Interpreter &in, mlir::Value x, ArrayRef<int64_t> axes, bool keepsAxes) {
  if (axes.empty())
    return x;
  GraphBuilder &b = in.tape().builder();
  mlir::Value total = withAxesOf(b, b.sum(asFloats(b, x), axes), x, axes, keepsAxes);
  if (holdsFloats(x))
    return total;
  return exactSum(in, sumBoundOf(x, vt::countTerms(x, axes)), total,
                  [&] { return withAxesOf(b, wrappingSum(b, x, axes), x, axes, keepsAxes); });
}

mlir::Value floatSumOver(Interpreter &in, mlir::Value x, ArrayRef<int64_t> axes, bool keepsAxes) {
  GraphBuilder &b = in.tape().builder();
  mlir::Value total = b.sum(asFloats(b, x), axes);
  if (!axes.empty() && !holdsFloats(x) && sumBoundOf(x, vt::countTerms(x, axes)) > kMaxExact) {
    mlir::Value exact = wrappingSum(b, x, axes);
    total = b.apply(Elementwise::Select, {hasWrapped(b, exact, total), total, asFloats(b, exact)});
  }
  return withAxesOf(b, total, x, axes, keepsAxes);
}

mlir::Value maxOver(Interpreter &in, mlir::Value x, ArrayRef<int64_t> axes, bool keepsAxes) {
  if (axes.empty())
    return x;
  GraphBuilder &b = in.tape().builder();
  if (!holdsFloats(x) && magnitudeOf(x) > kMaxExact)
    return withAxesOf(b, wideMax(b, x, axes), x, axes, keepsAxes);
  mlir::Value greatest = withAxesOf(b, b.max(asFloats(b, x), axes), x, axes, keepsAxes);
  if (vt::dtypeOf(x) == DType::Bool)
    return b.apply(Elementwise::Ne, {greatest, b.floatConstant(0)});
  return b.convert(greatest, vt::elementOf(x));
}

mlir::Value sumProducts(Interpreter &in, const Contraction &product) {
  GraphBuilder &b = in.tape().builder();
  mlir::Value total = contractFloats(b, product);
  if (holdsFloats(product.lhs))
    return total;
  double bound = sumBoundOf(product.lhs, termsOf(product, product.rank)) * magnitudeOf(product.rhs);
  return exactSum(in, bound, total, [&] { return wrappingProduct(b, product); });
}

mlir::Value sumById(Interpreter &in, mlir::Value updates, mlir::Value ids, int64_t entries) {
  GraphBuilder &b = in.tape().builder();
  mlir::Value table = scatterFloats(b, updates, ids, entries);
  if (holdsFloats(updates))
    return table;
  return exactSum(in, sumBoundOf(updates, vt::typeOf(ids).getNumElements()), table,
                  [&] { return wrappingScatter(b, updates, ids, entries); });
}

} // namespace voltaic::frontend
