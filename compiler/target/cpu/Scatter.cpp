// Ordered scatter-add. A block owns some entries and walks through all the ids, so no two threads
// ever add to one place.
#include "compiler/target/cpu/Terms.h"

#include <mlir/Dialect/Arith/IR/Arith.h>

using namespace mlir;

namespace voltaic::cpu {

void emitScatter(Kernel &kernel, const BlockBounds &block) {
  constexpr size_t kUpdates = 0;
  constexpr size_t kIds = 1;
  CodeBuilder &b = kernel.b;
  const Dimension &rows = kernel.tiling.rows;
  const Dimension &columns = kernel.tiling.columns;
  int64_t lanes = kernel.tiling.lanes;
  Type type = kernel.typeAlong(columns.loop, b.getF32Type());
  Range terms = liveTerms(kernel);
  std::optional<vt::Part> part = vt::Part::of(kernel.group);

  // Scratch memory holds each entry's total, and after those its sum in the open chain.
  int64_t openSums = rows.block * columns.block;
  b.loop(b.index(0), b.index(2 * openSums), lanes,
         [&](Value at) { b.store(b.zero(type), b.advance(kernel.scratch(), at)); });
  auto totalAt = [&](Value row, Value column) {
    Value first = b.mul(b.sub(row, block.rows.begin), columns.block);
    return b.advance(kernel.scratch(), b.add(first, b.sub(column, block.columns.begin)));
  };
  auto add = [&](Value slot, Value term) {
    b.store(arith::AddFOp::create(b, b.load(type, slot), term), slot);
  };

  auto forEachVector = [&](const Point &corner, Value row, Value column,
                           function_ref<void(const Point &, Value total)> visit) {
    for (int64_t offset = 0; offset < columns.tile; offset += lanes)
      visit(corner.shifted(columns.loop, offset), b.advance(totalAt(row, column), offset));
  };
  if (hasStart(kernel))
    kernel.forEachTile(block, [&](Value row, Value column) {
      forEachVector(
          kernel.pointOf(block, row, column), row, column,
          [&](const Point &point, Value total) { b.store(loadStart(kernel, point), total); });
    });

  auto forEachOwned = [&](Range chain, function_ref<void(const Point &, Value total)> visit) {
    b.loop(chain.begin, chain.end, 1, [&](Value term) {
      Point place = kernel.atTerm(block.point, Index::anywhere(term));
      Value id = arith::ExtSIOp::create(b, b.getI64Type(), kernel.load(kIds, place, vt::kNoLoop));
      Value isOwned =
          arith::CmpIOp::create(b, arith::CmpIPredicate::ult, b.sub(id, block.rows.begin),
                                b.sub(block.rows.end, block.rows.begin));
      b.when(isOwned, [&] {
        b.loop(block.columns.begin, block.columns.end, columns.tile, [&](Value column) {
          forEachVector(place.with(columns.loop, Index::aligned(column)), id, column, visit);
        });
      });
    });
  };
  b.loop(terms.begin, terms.end, vt::kChainLength, [&](Value first) {
    Range chain{first, b.min(b.add(first, vt::kChainLength), terms.end)};
    if (part && part->isOneChain)
      return forEachOwned(chain, [&](const Point &point, Value total) {
        add(total, kernel.load(kUpdates, point, columns.loop));
      });
    forEachOwned(chain, [&](const Point &point, Value total) {
      add(b.advance(total, openSums), kernel.load(kUpdates, point, columns.loop));
    });
    // An id that comes again adds +0, which changes no total.
    forEachOwned(chain, [&](const Point &, Value total) {
      add(total, b.load(type, b.advance(total, openSums)));
      b.store(b.zero(type), b.advance(total, openSums));
    });
  });

  kernel.forEachTile(block, [&](Value row, Value column) {
    Values totals;
    Point corner = kernel.pointOf(block, row, column);
    forEachVector(corner, row, column,
                  [&](const Point &, Value total) { totals.push_back(b.load(type, total)); });
    kernel.finishRow(corner, totals);
  });
}

} // namespace voltaic::cpu
