#include "compiler/reference/Tables.h"

#include "compiler/ir/Part.h"

#include <cmath>

namespace voltaic::reference {

std::vector<Tensor> evaluateSort(vt::SortOp op, const Tensor &input) {
  std::vector<Tensor> sorted(2, Tensor{input.type, {}});
  const int64_t count = input.type.getShape().back();
  for (int64_t list = 0; list < std::ssize(input.values); list += count) {
    auto lowBits = [&](int64_t place) {
      return std::llround(input.values[list + place]) & ((int64_t{1} << op.getBits()) - 1);
    };
    auto places = llvm::to_vector(llvm::seq(count));
    std::ranges::stable_sort(places, {}, lowBits);
    for (int64_t place : places) {
      sorted[0].values.push_back(input.values[list + place]);
      sorted[1].values.push_back(static_cast<double>(place));
    }
  }
  return sorted;
}

Tensor evaluateSegmentSum(vt::SegmentSumOp op, llvm::ArrayRef<const Tensor *> operands) {
  auto at = [&](size_t operand, int64_t index) -> int64_t {
    return std::llround(operands[operand]->values[index]);
  };
  constexpr size_t kBounds = vt::SegmentSumOp::kTermOperands;
  const vt::IterationSpace space = op.getIterationSpace();
  const int64_t shared = vt::rankOf(op.getSegments()) - 1;
  const int64_t terms = vt::shapeOf(op.getSegments()).back();
  const int64_t entries = vt::shapeOf(op)[shared];
  const int64_t rest = llvm::product_of(vt::shapeOf(op).drop_front(shared + 1));
  const int64_t updates = llvm::product_of(space.reducedSizes());
  const std::optional<vt::Part> part = vt::Part::of(op);
  const int64_t begin = part ? std::max<int64_t>(at(kBounds, 0), 0) : 0;
  const int64_t end = part           ? at(kBounds + 1, 0)
                      : op.getLive() ? at(kBounds, 0) * (updates / space.reducedSizes().front())
                                     : updates;

  Tensor result = part && part->hasStart ? *operands.back() : Tensor::zeros(op.getType());
  std::vector<float> chains(result.values.size());
  auto endChain = [&](size_t index) {
    result.values[index] = static_cast<float>(result.values[index]) + chains[index];
    chains[index] = 0;
  };
  const bool hasHeads = vt::elementOf(op.getSegments()).isInteger(1);
  int64_t entry = -1;
  for (int64_t term : llvm::seq(std::ssize(operands[1]->values))) {
    const int64_t list = term / terms, source = at(2, term);
    if (!hasHeads)
      entry = at(1, term);
    else if (at(1, term) != 0)
      entry = term % terms;
    if (entry < 0 || entry >= entries)
      continue;
    for (int64_t column : llvm::seq(rest)) {
      const int64_t index = (list * entries + entry) * rest + column;
      if (term > 0 && (at(3, term) & -vt::kChainLength) != (at(3, term - 1) & -vt::kChainLength))
        endChain(index);
      if (source >= begin && source < std::min(end, updates))
        chains[index] +=
            static_cast<float>(operands[0]->values[(list * updates + source) * rest + column]);
    }
  }
  llvm::for_each(llvm::seq(chains.size()), endChain);
  return result;
}

Tensor evaluatePut(const Tensor &table, const Tensor &ids, const Tensor &rows) {
  Tensor result = table;
  const int64_t width = llvm::product_of(table.type.getShape().drop_front());
  for (int64_t place : llvm::seq(std::ssize(ids.values)))
    if (int64_t id = std::llround(ids.values[place]); id >= 0 && id < table.type.getDimSize(0))
      std::copy_n(&rows.values[place * width], width, &result.values[id * width]);
  return result;
}

} // namespace voltaic::reference
