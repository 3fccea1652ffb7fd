#include "compiler/target/cpu/TermTables.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

/// Whether each term lies the same distance from the one before, so that it needs no table.
bool hasEvenTerms(const Operand &operand, const Nest &nest) {
  int64_t expected = operand.strides[nest.runLoop()];
  for (int64_t loop : llvm::reverse(llvm::seq(nest.parallelLoops, std::ssize(nest.sizes)))) {
    if (nest.sizes[loop] > 1 && (operand.strides[loop] != expected || operand.crossesPanels(loop)))
      return false;
    expected *= nest.sizes[loop];
  }
  return true;
}

} // namespace

TermTables::TermTables(Kernel &kernel, Range chain, Value termsEnd)
    : kernel(kernel), b(kernel.b), layout(kernel.tiling.tables),
      origin(b.mul(b.div(chain.begin, kernel.target.panelWidth), kernel.target.panelWidth)),
      nextOrigin(
          b.select(b.less(chain.end, termsEnd), b.add(origin, vt::kChainLength), b.index(0))) {
  if (layout.isUsed())
    for (size_t factor : llvm::seq(kernel.group.getTerms().size()))
      if (!hasEvenTerms(kernel.nest.operands[factor], kernel.nest) && ownerOf(factor) == factor)
        fill(factor);
}

/// Factors whose terms lie alike share a table, as an image and its padded gradient do.
size_t TermTables::ownerOf(size_t factor) const {
  const Operand &first = kernel.nest.operands.front();
  const Operand &own = kernel.nest.operands[factor];
  auto stepsAlike = [&](int64_t loop) {
    return own.strides[loop] == first.strides[loop] && !own.crossesPanels(loop) &&
           !first.crossesPanels(loop);
  };
  return llvm::all_of(llvm::seq(kernel.nest.parallelLoops, std::ssize(kernel.nest.sizes)),
                      stepsAlike)
             ? 0
             : factor;
}

Pointer TermTables::tableOf(size_t factor) const {
  Pointer first = b.advance(Pointer{kernel.scratch.address}, layout.start).as(vt::DType::I32);
  return b.advance(first, ownerOf(factor) * layout.entries());
}

void TermTables::fill(size_t factor) const {
  int64_t lanes = kernel.target.lanes;
  auto steps = llvm::map_to_vector(llvm::seq(lanes),
                                   [&](int64_t lane) -> int32_t { return lane * layout.grain; });
  Value ahead = arith::ConstantOp::create(b, b.getI32VectorAttr(steps));
  b.loop(b.index(0), b.index(layout.entries()), lanes, [&](Value entry) {
    Value distance = b.mul(entry, layout.grain);
    Value from = origin;
    if (layout.chains > 1)
      from = b.select(b.less(distance, b.index(layout.terms)), origin,
                      b.add(nextOrigin, -layout.terms));
    Value first = arith::TruncIOp::create(b, b.getI32Type(), b.add(from, distance));
    Value terms = b.add(b.splat(ahead.getType(), first), ahead);
    b.store(offsetsOf(kernel.nest.operands[factor], terms), b.advance(tableOf(factor), entry));
  });
}

Value TermTables::offsetsOf(const Operand &operand, Value terms) const {
  auto number = [&, type = terms.getType()](int64_t value) {
    return b.constant(type, b.getI32IntegerAttr(value));
  };
  Value offsets = number(0);
  auto times = [&](Value index, int64_t stride) -> Value {
    return arith::MulIOp::create(b, index, number(stride));
  };
  const Nest &nest = kernel.nest;
  for (int64_t loop : llvm::reverse(llvm::seq(nest.parallelLoops, std::ssize(nest.sizes)))) {
    if (nest.sizes[loop] == 1)
      continue;
    Value outer = arith::DivUIOp::create(b, terms, number(nest.sizes[loop]));
    Value index = b.sub(std::exchange(terms, outer), times(outer, nest.sizes[loop]));
    offsets = b.add(offsets, times(index, operand.strides[loop]));
    if (operand.crossesPanels(loop)) {
      Value panel = arith::DivUIOp::create(b, index, number(kernel.target.panelWidth));
      offsets = b.add(offsets, times(panel, operand.panelStride - kernel.target.panelWidth));
    }
  }
  return offsets;
}

Point TermTables::atTerm(size_t factor, const Point &point, Index term) const {
  if (!layout.isUsed())
    return kernel.atTerm(point, term);
  const Operand &operand = kernel.nest.operands[factor];
  int64_t loop = kernel.nest.runLoop();
  int64_t stride = operand.strides[loop];
  // The terms of one entry follow each other in a run, and so differ only by a constant.
  bool isEven = hasEvenTerms(operand, kernel.nest);
  Index within = Index::aligned({});
  within.offset = isEven ? term.offset : term.offset % layout.grain;
  term.offset -= within.offset;
  Point result = point.with(loop, within);
  if (isEven)
    return result.displaced(b.mul(kernel.valueOf(term), stride));

  int64_t entries = std::exchange(term.offset, 0) / layout.grain;
  Value distance = b.sub(kernel.valueOf(term), origin);
  Value position = b.div(distance, layout.grain);
  Value entry = b.load(b.getI32Type(), b.advance(b.advance(tableOf(factor), position), entries));
  Value offset = arith::ExtSIOp::create(b, b.getI64Type(), entry);
  // An entry stands for `grain` terms, and this one need not be the first of them.
  if (term.isAligned ? term.within && layout.grain > kUnroll : layout.grain > 1)
    offset = b.add(offset, b.mul(b.rem(distance, layout.grain), stride));
  return result.displaced(offset);
}

Point TermTables::atPanel(size_t factor, const Point &point, Value first, Value inNextChain) const {
  if (inNextChain) {
    bool isListed = layout.isUsed() && !hasEvenTerms(kernel.nest.operands[factor], kernel.nest);
    Value jump =
        isListed ? b.index(layout.chains > 1 ? layout.terms : 0) : b.sub(nextOrigin, origin);
    first = b.add(first, b.select(inNextChain, jump, b.index(0)));
  }
  return atTerm(factor, point, Index::aligned(first));
}

} // namespace voltaic::cpu
