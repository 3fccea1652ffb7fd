// Ordered scatter-add. A block owns some entries, so no two threads ever add to one place. It takes
// its segments of the sorted ids or, if they are few, walks through them all.
#include "compiler/target/cpu/Tables.h"

using namespace mlir;

namespace voltaic::cpu {

void emitScatter(Kernel &kernel, const BlockBounds &block) {
  constexpr size_t kUpdates = 0;
  constexpr size_t kIds = 1;
  CodeBuilder &b = kernel.b;
  const Dimension &rows = kernel.tiling.rows;
  const Dimension &columns = kernel.tiling.columns;
  int64_t lanes = kernel.tiling.lanes;
  Type type = kernel.sumType();
  Range terms = kernel.liveTerms();

  // Scratch memory holds the total of each entry, and then each entry's sum in the current chain.
  int64_t openSums = rows.block * columns.block;
  const bool isSorted = vt::sumsSegments(kernel.group);
  kernel.clearScratch(isSorted ? openSums : 2 * openSums);
  auto totalAt = [&](Value row, Value column) {
    Value first = b.mul(b.sub(row, block.rows.begin), columns.block);
    return b.advance(kernel.scratch, b.add(first, b.sub(column, block.columns.begin)));
  };

  auto forEachVector = [&](const Point &corner, Value row, Value column,
                           function_ref<void(const Point &, Pointer total)> visit) {
    for (int64_t offset = 0; offset < columns.microtile; offset += lanes)
      visit(corner.shifted(columns.loop, offset), b.advance(totalAt(row, column), offset));
  };
  if (kernel.hasStart())
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      forEachVector(
          kernel.pointOf(block, row, column), row, column,
          [&](const Point &point, Pointer total) { b.store(kernel.loadStart(point), total); });
    });

  auto forEachOwned = [&](Range chain, function_ref<void(const Point &, Pointer total)> visit) {
    b.loop(chain.begin, chain.end, 1, [&](Value term) {
      Point place = kernel.atTerm(block.point, Index::anywhere(term));
      Value id = arith::ExtSIOp::create(b, b.getI64Type(), kernel.load(kIds, place, vt::kNoLoop));
      Value isOwned =
          arith::CmpIOp::create(b, arith::CmpIPredicate::ult, b.sub(id, block.rows.begin),
                                b.sub(block.rows.end, block.rows.begin));
      b.when(isOwned, [&] {
        b.loop(block.columns.begin, block.columns.end, columns.microtile, [&](Value column) {
          forEachVector(place.with(columns.loop, Index::aligned(column)), id, column, visit);
        });
      });
    });
  };
  auto addChain = [&](Value first) {
    Range chain{first, b.min(b.add(first, vt::kChainLength), terms.end)};
    if (kernel.part && kernel.part->isOneChain)
      return forEachOwned(chain, [&](const Point &point, Pointer total) {
        b.addTo(total, kernel.load(kUpdates, point, columns.loop));
      });
    forEachOwned(chain, [&](const Point &point, Pointer total) {
      b.addTo(b.advance(total, openSums), kernel.load(kUpdates, point, columns.loop));
    });
    // The chain joins the totals. A repeated id finds its sum cleared, and harmlessly adds +0.
    forEachOwned(chain, [&](const Point &, Pointer total) {
      b.addTo(total, b.load(type, b.advance(total, openSums)));
      b.store(b.zero(type), b.advance(total, openSums));
    });
  };
  if (isSorted)
    sumSegments(kernel, block, totalAt);
  else
    b.loop(terms.begin, terms.end, vt::kChainLength, addChain);

  kernel.forEachMicrotile(block, [&](Value row, Value column) {
    Values totals;
    Point corner = kernel.pointOf(block, row, column);
    forEachVector(corner, row, column,
                  [&](const Point &, Pointer total) { totals.push_back(b.load(type, total)); });
    kernel.emitEpilogue(corner, totals);
  });
}

} // namespace voltaic::cpu
