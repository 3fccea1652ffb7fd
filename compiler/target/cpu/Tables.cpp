#include "compiler/target/cpu/Tables.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>

#include <bit>

using namespace mlir;

namespace voltaic::cpu {
namespace {

/// The updates of this many terms are fetched ahead, which hides a miss in another core on Zen 3.
constexpr int64_t kTermsAhead = 16;

/// An array of i32 or bool, whose elements are read and written as indices.
struct IndexArray {
  Value operator[](Value at) const {
    Value stored = b.load(b.getIntegerType(8 * first.elementBytes), b.advance(first, at));
    return arith::ExtSIOp::create(b, b.getI64Type(), stored);
  }
  void set(Value at, Value value) const {
    b.store(arith::TruncIOp::create(b, b.getI32Type(), value), b.advance(first, at));
  }

  CodeBuilder &b;
  Pointer first;
};

Value compareIndices(CodeBuilder &b, arith::CmpIPredicate predicate, Value x, Value y) {
  return arith::CmpIOp::create(b, predicate, x, y);
}

/// The first position whose key is at least `wanted`, by a binary search without branches.
Value lowerBound(const IndexArray &keys, int64_t count, Value wanted) {
  CodeBuilder &b = keys.b;
  Value first = b.index(0);
  for (; count > 1; count -= count / 2) {
    Value middle = b.add(first, count / 2);
    first = b.select(b.less(keys[b.add(middle, -1)], wanted), middle, first);
  }
  return b.select(b.less(keys[first], wanted), b.add(first, 1), first);
}

/// The first position from `begin` on at which a run starts, or `end` if none does before it.
Value nextHead(const IndexArray &heads, Value begin, Value end) {
  CodeBuilder &b = heads.b;
  auto search =
      scf::WhileOp::create(b, TypeRange(begin.getType()), ValueRange(begin), nullptr, nullptr);
  OpBuilder::InsertionGuard guard(b);
  b.setInsertionPointToStart(search.getBeforeBody());
  Value at = search.getBeforeArguments().front();
  Value head = heads[b.min(at, b.add(end, -1))];
  Value isInRun = compareIndices(b, arith::CmpIPredicate::eq, head, b.index(0));
  scf::ConditionOp::create(b, arith::AndIOp::create(b, b.less(at, end), isInRun), at);
  b.setInsertionPointToStart(search.getAfterBody());
  scf::YieldOp::create(b, b.add(search.getAfterArguments().front(), 1));
  return search.getResult(0);
}

class SortPass {
public:
  explicit SortPass(Kernel &kernel)
      : kernel(kernel), b(kernel.b), digits(kernel.group.getSummed().front()),
        blocks(kernel.group.getSizes().back()), inputs(kernel.group.getInputs().size()),
        counters{b, Pointer{b.stackSlots(b.getI32Type(), digits)}.as(vt::DType::I32)} {}

  void emitBlock(const Point &point) {
    const int64_t count = vt::shapeOf(kernel.group.getInputs().front()).back();
    const int64_t length = llvm::divideCeilSigned(count, blocks);
    Value block = kernel.valueOf(point[kernel.nest.parallelLoops - 1]);
    Range own{b.mul(block, length), b.min(b.mul(b.add(block, 1), length), b.index(count))};
    auto array = [&](size_t operand) { return IndexArray{b, kernel.address(operand, point)}; };
    const IndexArray keys = array(0);
    if (kernel.group.getKind() == vt::GroupKind::CountDigits) {
      countDigits(keys, own);
      return forEachDigit([&](Value digit) {
        array(inputs).set(b.add(b.mul(block, digits), digit), counters[digit]);
      });
    }

    if (blocks == 1)
      countDigits(keys, own);
    findStarts(blocks == 1 ? counters : array(inputs - 1), block);
    const bool hasPlaces = inputs > (blocks == 1 ? 1 : 2);
    b.loop(own.begin, own.end, 1, [&](Value from) {
      Value key = keys[from];
      Value to = increment(digitOf(key));
      array(inputs).set(to, key);
      array(inputs + 1).set(to, hasPlaces ? array(1)[from] : from);
    });
  }

private:
  void forEachDigit(function_ref<void(Value)> visit) {
    b.loop(b.index(0), b.index(digits), 1, visit);
  }

  Value digitOf(Value key) {
    Value narrow = arith::TruncIOp::create(b, b.getI32Type(), key);
    Values digit = kernel.evaluate(kernel.group.getEpilogue(), narrow, Point(0), vt::kNoLoop);
    return arith::ExtUIOp::create(b, b.getI64Type(), digit.front());
  }

  /// Returns the counter's value before.
  Value increment(Value digit) {
    Value before = counters[digit];
    counters.set(digit, b.add(before, 1));
    return before;
  }

  void countDigits(const IndexArray &keys, Range own) {
    forEachDigit([&](Value digit) { counters.set(digit, b.index(0)); });
    b.loop(own.begin, own.end, 1, [&](Value at) { increment(digitOf(keys[at])); });
  }

  /// A block's keys with some digit follow all smaller digits, and the same one in earlier blocks.
  void findStarts(const IndexArray &counts, Value block) {
    b.loop(b.index(0), b.index(digits), 1, {b.index(0)}, [&](Value digit, const Values &smaller) {
      auto addBlocks = [&](Value begin, Value end, const Values &total) {
        return b.loop(begin, end, 1, total, [&](Value other, const Values &sum) {
          return Values{b.add(sum.front(), counts[b.add(b.mul(other, digits), digit)])};
        });
      };
      Values start = blocks == 1 ? smaller : addBlocks(b.index(0), block, smaller);
      Values end = addBlocks(blocks == 1 ? b.index(0) : block, b.index(blocks), start);
      counters.set(digit, start.front());
      return end;
    });
  }

  Kernel &kernel;
  CodeBuilder &b;
  int64_t digits, blocks;
  size_t inputs;
  IndexArray counters;
};

/// Keeps or clears a vector without a branch. LLVM would turn a select on a scalar into one, which
/// short segments would mispredict, so the masks are loaded from the stack.
class Gate {
public:
  Gate(CodeBuilder &b, Type integers) : b(b), integers(integers) {
    OpBuilder::InsertionGuard guard(b);
    b.setInsertionPointToStart(
        &b.getBlock()->getParent()->getParentOfType<LLVM::LLVMFuncOp>().front());
    auto vector = dyn_cast<VectorType>(integers);
    lanes = vector ? vector.getNumElements() : 1;
    masks = Pointer{b.stackSlots(integers, 2)}.as(vt::DType::I32);
    b.store(b.zero(integers), masks);
    b.store(b.constant(integers, b.getI32IntegerAttr(-1)), b.advance(masks, lanes));
  }

  Value maskOf(Value keeps) {
    return b.load(integers,
                  b.advance(masks, b.mul(arith::ExtUIOp::create(b, b.getI64Type(), keeps), lanes)));
  }
  Value apply(Value mask, Value floats) {
    Value bits = arith::BitcastOp::create(b, integers, floats);
    return arith::BitcastOp::create(b, floats.getType(), arith::AndIOp::create(b, bits, mask));
  }
  Value opposite(Value mask) {
    return arith::XOrIOp::create(b, mask, b.constant(integers, b.getI32IntegerAttr(-1)));
  }

private:
  CodeBuilder &b;
  Type integers;
  int64_t lanes;
  Pointer masks;
};

} // namespace

void emitSortPass(Kernel &kernel) {
  SortPass pass(kernel);
  kernel.forEachBlock([&](const BlockBounds &block) {
    kernel.forEachMicrotile(block, [&](Value row, Value column) {
      pass.emitBlock(kernel.pointOf(block, row, column));
    });
  });
}

void emitPut(Kernel &kernel) {
  enum : size_t { kTable, kIds, kRows, kResult };
  CodeBuilder &b = kernel.b;
  ArrayRef<int64_t> shape = vt::shapeOf(kernel.group.getResult(0));
  const int64_t width = llvm::product_of(shape.drop_front()), lanes = kernel.target.lanes;
  const Point origin(kernel.nest.sizes.size());
  const IndexArray ids{b, kernel.address(kIds, origin)};
  auto putRow = [&](Value place) {
    Pointer from = b.advance(kernel.address(kRows, origin), b.mul(place, width));
    Pointer to = b.advance(kernel.address(kResult, origin), b.mul(ids[place], width));
    auto copy = [&](Value column, int64_t count) {
      Type type = VectorType::get(count, b.getIntegerType(8 * from.elementBytes));
      b.store(b.load(type, b.advance(from, column)), b.advance(to, column));
    };
    Value whole = b.index(width / lanes * lanes);
    b.loop(b.index(0), whole, lanes, [&](Value column) { copy(column, lanes); });
    if (width % lanes != 0)
      copy(whole, width % lanes);
  };
  kernel.forEachBlock([&](const BlockBounds &block) {
    b.loop(block.rows.begin, block.rows.end, 1, [&](Value place) {
      b.when(compareIndices(b, arith::CmpIPredicate::ult, ids[place], b.index(shape.front())),
             [&] { putRow(place); });
    });
  });
}

void emitSweep(Kernel &kernel) {
  CodeBuilder &b = kernel.b;
  // The operand `live` comes after the results among the kernel's arguments.
  Value arguments = b.getBlock()->getArgument(0);
  Pointer live = b.loadPointer(arguments, std::ssize(kernel.nest.operands)).as(vt::DType::I32);
  b.when(compareIndices(b, arith::CmpIPredicate::ne, IndexArray{b, live}[b.index(0)], b.index(0)),
         [&] { kernel.forEachBlock([&](const BlockBounds &block) { emitMap(kernel, block); }); });
}

// One loop runs over the terms of all the block's segments, and stores the sum so far after each.
// With no branch in it, the processor has many of the scattered updates in flight at once.
void sumSegments(Kernel &kernel, const BlockBounds &block,
                 function_ref<Pointer(Value row, Value column)> totals) {
  using arith::CmpIPredicate;
  CodeBuilder &b = kernel.b;
  const vt::SegmentLists lists(kernel.group);
  auto array = [&](size_t term) { return IndexArray{b, kernel.address(term, block.point)}; };
  const IndexArray segments = array(lists.segments), sources = array(lists.sources),
                   places = array(lists.places);
  Range own;
  if (lists.hasHeads) {
    own.begin = nextHead(segments, block.rows.begin, block.rows.end);
    Value hasSegment = b.less(own.begin, block.rows.end);
    own.end = nextHead(segments, block.rows.end,
                       b.select(hasSegment, b.index(lists.length), block.rows.end));
  } else {
    own = {lowerBound(segments, lists.length, block.rows.begin),
           lowerBound(segments, lists.length, block.rows.end)};
  }

  const Dimension &columns = kernel.tiling.columns;
  // Two microtiles share the work on a term's indices, if every block has them in pairs.
  const bool takesPairs =
      columns.microtiles() % 2 == 0 && columns.block % (2 * columns.microtile) == 0;
  const int64_t width = (takesPairs ? 2 : 1) * columns.microtile;
  const int64_t vectors = width / kernel.tiling.lanes;
  const Range live = kernel.liveTerms();
  Gate gate(b, kernel.typeAlong(columns.loop, b.getI32Type()));
  // The loop carries the last term's row and chain, and each vector's total and open chain.
  Values initial{b.index(-1), b.index(0)};
  initial.append(2 * vectors, b.zero(kernel.sumType()));
  b.loop(block.columns.begin, block.columns.end, width, [&](Value column) {
    b.loop(own.begin, own.end, 1, initial, [&](Value term, Values carried) {
      Value row = segments[term];
      if (lists.hasHeads)
        row = b.select(compareIndices(b, CmpIPredicate::ne, row, b.index(0)), term, carried[0]);
      Value chain = arith::ShRSIOp::create(b, places[term],
                                           b.index(std::countr_zero<uint64_t>(vt::kChainLength)));
      Value staysInRow = compareIndices(b, CmpIPredicate::eq, row, carried[0]);
      Value staysInChain = compareIndices(b, CmpIPredicate::eq, chain, carried[1]);
      Value source = sources[term];
      Value counts = compareIndices(b, CmpIPredicate::ult, b.sub(source, live.begin),
                                    b.sub(live.end, live.begin));
      Value inRow = gate.maskOf(staysInRow), isTerm = gate.maskOf(counts);
      Value inChain = gate.maskOf(arith::AndIOp::create(b, staysInRow, staysInChain));
      const Point point =
          kernel.atTerm(block.point, Index::anywhere(b.select(counts, source, b.index(0))))
              .with(columns.loop, Index::aligned(column));
      Value later = sources[b.min(b.add(term, kTermsAhead), b.index(lists.length - 1))];
      const Point ahead = kernel.atTerm(point, Index::anywhere(later));
      for (int64_t offset = 0; offset < width; offset += columns.microtile)
        LLVM::Prefetch::create(b, kernel.address(0, ahead.shifted(columns.loop, offset)).address,
                               /*rw=*/0U, /*hint=*/3U, /*cache=*/1U);
      auto plus = [&](Value x, Value y) -> Value { return arith::AddFOp::create(b, x, y); };
      for (int64_t vector : llvm::seq(vectors)) {
        Value &total = carried[2 + 2 * vector], &open = carried[3 + 2 * vector];
        const int64_t offset = vector * kernel.tiling.lanes;
        Pointer stored = b.advance(totals(row, column), offset);
        total = gate.apply(inRow, plus(total, gate.apply(gate.opposite(inChain), open)));
        if (kernel.hasStart())
          total = plus(total, gate.apply(gate.opposite(inRow), b.load(total.getType(), stored)));
        Value update = kernel.load(0, point.shifted(columns.loop, offset), columns.loop);
        open = plus(gate.apply(inChain, open), gate.apply(isTerm, update));
        b.store(plus(total, open), stored);
      }
      carried[0] = row;
      carried[1] = chain;
      return carried;
    });
  });
}

} // namespace voltaic::cpu
