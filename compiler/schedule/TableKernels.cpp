// Makes the groups that no fusion is needed for: the passes of a radix sort, and puts. It also
// recognises sweeps, which are the maps over a whole table that most steps can skip.
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Segments.h"

#include <mlir/IR/Matchers.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// With digits of this width, the counters of a GPU's eight warps fit its shared memory.
constexpr int64_t kMaxDigitBits = 10;
/// Each block reads the counts of all blocks, so there are few and none is short.
constexpr int64_t kMinKeysInBlock = 8192;
constexpr int64_t kMaxKeyBlocks = 64;

/// Builds a group whose tensors follow its first `leading` loops, and are addressed by the kernel
/// along their other axes. `ofKey` builds the epilogue.
vt::GroupOp buildTableGroup(ImplicitLocOpBuilder &b, vt::GroupKind kind, ArrayRef<int64_t> sizes,
                            ArrayRef<int64_t> summed, int64_t leading, ValueRange inputs,
                            TypeRange results, function_ref<Value(Value)> ofKey) {
  auto loopsOf = [&](TypeRange types) {
    return vt::getLoopsAttr(b, llvm::map_to_vector(types, [&](Type type) {
                              vt::Loops loops = llvm::to_vector<4>(llvm::seq(leading));
                              loops.resize(cast<ShapedType>(type).getRank(), vt::kNoLoop);
                              return loops;
                            }));
  };
  auto group = vt::GroupOp::create(b, results, kind, sizes, summed, ValueRange(),
                                   b.getArrayAttr({}), inputs, loopsOf(inputs.getTypes()), Value(),
                                   loopsOf(results), vt::kNoLoop, /*split_k_bytes=*/0,
                                   /*sparse=*/nullptr, /*dense_because=*/nullptr);
  OpBuilder::InsertionGuard guard(b);
  Block *epilogue = b.createBlock(&group.getEpilogue(), {}, {b.getI32Type()}, {b.getLoc()});
  vt::YieldOp::create(b, ofKey(epilogue->getArgument(0)));
  return group;
}

/// A radix sort from the lowest digit up. In each pass, the blocks of a list count their digits,
/// and then each block moves its keys to the places that follow from all the counts.
void expandSort(vt::SortOp sort) {
  ImplicitLocOpBuilder b(sort.getLoc(), sort);
  RankedTensorType list = vt::typeOf(sort.getInput());
  const int64_t leading = list.getRank() - 1;
  vt::Shape sizes(list.getShape());
  sizes.back() = std::min(llvm::divideCeilSigned(sizes.back(), kMinKeysInBlock), kMaxKeyBlocks);
  const int64_t bits = sort.getBitsAttr().getInt();
  const int64_t width = llvm::divideCeilSigned(bits, llvm::divideCeilSigned(bits, kMaxDigitBits));

  SmallVector<Value> lists{sort.getInput()};
  for (int64_t shift = 0; shift < bits; shift += width) {
    const int64_t digits = int64_t{1} << std::min(width, bits - shift);
    auto digitOf = [&](Value key) -> Value {
      Value distance = arith::ConstantIntOp::create(b, shift, 32);
      Value high = arith::ShRUIOp::create(b, key, distance);
      return arith::AndIOp::create(b, high, arith::ConstantIntOp::create(b, digits - 1, 32));
    };
    // A single block counts for itself.
    if (sizes.back() > 1) {
      vt::Shape counts = sizes;
      counts.push_back(digits);
      lists.push_back(buildTableGroup(b, vt::GroupKind::CountDigits, sizes, digits, leading,
                                      lists.front(), TypeRange(list.clone(counts)), digitOf)
                          .getResult(0));
    }
    lists = buildTableGroup(b, vt::GroupKind::SortByDigit, sizes, digits, leading, lists,
                            sort.getResultTypes(), digitOf)
                .getResults();
  }
  sort->replaceAllUsesWith(lists);
  sort.erase();
}

void expandPut(vt::PutOp put) {
  ImplicitLocOpBuilder b(put.getLoc(), put);
  put->replaceAllUsesWith(buildTableGroup(b, vt::GroupKind::Put, vt::shapeOf(put.getIds()), {}, 0,
                                          put->getOperands(), put->getResultTypes(),
                                          [](Value id) { return id; }));
  put.erase();
}

/// The input of `map` that `element` is read from, or null.
Value inputBehind(vt::GroupOp map, Value element) {
  auto argument = dyn_cast<BlockArgument>(element);
  return argument ? map.getInputs()[argument.getArgNumber()] : Value();
}

/// If the map has one result, which is an unraised flag or an unchanged state whenever some scalar
/// is 0, then this finds that scalar.
Value conditionOfSweep(vt::GroupOp map) {
  if (map.getKind() != vt::GroupKind::Map || map.getNumResults() != 1)
    return {};
  Value result = map.getResult(0);
  Operation *last = map.getEpilogue().front().getTerminator()->getOperand(0).getDefiningOp();
  auto choice = dyn_cast_if_present<arith::SelectOp>(last);
  auto old = dyn_cast_if_present<BlockArgument>(choice ? inputBehind(map, choice.getFalseValue())
                                                       : Value());
  auto replacesOld = [&](OpOperand &use) {
    return use.getOwner()->hasTrait<OpTrait::IsTerminator>() && slotOf(use) == slotOf(old);
  };
  auto put = dyn_cast_if_present<vt::PutOp>(result.hasOneUse() ? *result.user_begin() : nullptr);
  const bool keepsState = old && slotOf(old) && put && put.getTable() == result &&
                          llvm::any_of(put->getUses(), replacesOld);
  if (!keepsState && !(map.isFlag(result) && isa_and_present<arith::AndIOp>(last)))
    return {};
  auto test = last->getOperand(0).getDefiningOp<arith::CmpIOp>();
  if (!test || test.getPredicate() != arith::CmpIPredicate::ne ||
      !matchPattern(test.getRhs(), m_Zero()))
    return {};
  Value scalar = inputBehind(map, test.getLhs());
  return scalar && vt::rankOf(scalar) == 0 ? scalar : Value();
}

} // namespace

void planTableKernels(Block &block) {
  if (!block.getOps<vt::PutOp>().empty())
    for (vt::GroupOp group : block.getOps<vt::GroupOp>())
      if (Value condition = conditionOfSweep(group))
        group.getLiveMutable().assign(condition);
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto sort = dyn_cast<vt::SortOp>(op))
      expandSort(sort);
    else if (auto put = dyn_cast<vt::PutOp>(op))
      expandPut(put);
  }
}

} // namespace voltaic::schedule
