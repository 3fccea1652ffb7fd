// The kernel of a `quantize` group. Its loops form a matrix, whose columns run along the vector
// loop. The terms of a result run either across the columns or down the rows, and a tile holds
// whole blocks of both kinds:
//
//   for each square of the tile, column by column
//     run the epilogue into a staging square, which stays in the level-1 cache
//     rotate its runs for each result, transposing those that run across, and keep the peaks
//     at the foot of a column, write the blocks that run down it
//   write the blocks that run across the tile
//
// So one evaluation of a fused producer serves both directions. A piece of a tile has some of its
// rows and some of its columns, and evaluates the cross that those cover. The other results of the
// group may thus be stored twice, and are never updated in place.
#include "compiler/schedule/BlockLayouts.h"
#include "compiler/target/cpu/BlockWriter.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

constexpr int64_t kRunLength = schedule::BlockFormat::kRunLength;

/// One result in blocks, and its places in scratch memory.
struct Form {
  size_t operand;
  bool isAcross;
  bool isNarrow;
  int64_t panelLoop;
  /// Results that are the same value share a staging square, which the first of them fills.
  int64_t staging = 0;
  bool fillsStaging = false;
  /// The lines whose blocks are open at one time.
  int64_t lines = 0;
  int64_t peaks = 0;
  int64_t rotated = 0;
};

SmallVector<Form, 2> formsOf(vt::GroupOp group) {
  SmallVector<Form, 2> forms;
  for (auto [operand, access] : llvm::enumerate(group.getAccesses()))
    if (vt::BlocksAttr blocks = vt::blocksOf(access.tensor))
      forms.push_back({operand,
                       llvm::is_contained(schedule::termLoopsOf(access.tensor, access.loops),
                                          group.getVectorLoop()),
                       blocks.getNarrow(), schedule::panelLoopOf(access)});
  return forms;
}

/// Whether the columns of a square are one panel of the vector loop. If not, they are parts of
/// several, and the staging square has room on both sides for the rest of those.
bool hasAlignedColumns(const Tiling &tiling, const Nest &nest, int64_t side) {
  return tiling.columns.foldedLoops.empty() || nest.sizes[tiling.columns.loop] % side == 0;
}

/// Returns the floats of scratch memory that the forms take.
int64_t placeForms(MutableArrayRef<Form> forms, vt::GroupOp group, const Tiling &tiling,
                   const Nest &nest, int64_t side) {
  int64_t used = 0;
  auto take = [&](int64_t floats) { return std::exchange(used, used + floats); };
  DenseMap<Value, int64_t> squares;
  for (Form &form : forms) {
    Value scalar =
        group.getEpilogue().front().back().getOperand(form.operand - group.getInputs().size());
    form.fillsStaging = !squares.contains(scalar);
    if (form.fillsStaging)
      squares[scalar] =
          hasAlignedColumns(tiling, nest, side) ? take(side * side) : take(3 * side * side) + side;
    form.staging = squares[scalar];
    form.lines = form.isAcross ? tiling.rows.block : side;
    form.peaks = take(form.lines);
    form.rotated = take(form.lines * (form.isAcross ? tiling.columns : tiling.rows).block);
  }
  return used;
}

class Quantizer {
public:
  Quantizer(Kernel &kernel, const BlockBounds &block)
      : kernel(kernel), b(kernel.b), rows(kernel.tiling.rows), columns(kernel.tiling.columns),
        block(block), side(kernel.target.panelWidth), lanes(kernel.target.lanes),
        isAligned(hasAlignedColumns(kernel.tiling, kernel.nest, side)),
        pitch(isAligned ? side : 3 * side), floats(VectorType::get(lanes, b.getF32Type())),
        bits(floats.clone(b.getI32Type())), forms(formsOf(kernel.group)) {
    placeForms(forms, kernel.group, kernel.tiling, kernel.nest, side);
  }

  void emit() {
    const bool hasAcross = llvm::any_of(forms, [](const Form &form) { return form.isAcross; });
    const bool hasDown = llvm::any_of(forms, [](const Form &form) { return !form.isAcross; });
    const Range ownRows = kernel.ownPieces(block.rows, Halving::Lines, side);
    const Range ownColumns = kernel.ownPieces(block.columns, Halving::Lines, side);
    const Range across = hasAcross ? block.columns : ownColumns;
    clearPeaks(/*across=*/true);
    b.loop(across.begin, across.end, side, [&](Value column) {
      Value isOwn = ownColumns.contains(b, column);
      Range down = hasDown ? block.rows : ownRows;
      if (hasAcross && hasDown)
        down = {b.select(isOwn, down.begin, ownRows.begin), b.select(isOwn, down.end, ownRows.end)};
      clearPeaks(/*across=*/false);
      b.loop(down.begin, down.end, side, [&](Value row) {
        stage(row, column);
        b.when(ownRows.contains(b, row), [&] { rotate(row, column, /*across=*/true); });
        b.when(isOwn, [&] { rotate(row, column, /*across=*/false); });
      });
      b.when(isOwn, [&] {
        write({column, b.min(b.add(column, side), block.columns.end)}, column, /*across=*/false);
      });
    });
    write(ownRows, block.rows.begin, /*across=*/true);
  }

private:
  auto formsThatRun(bool across) const {
    return llvm::make_filter_range(forms,
                                   [across](const Form &form) { return form.isAcross == across; });
  }

  Pointer inScratch(int64_t start, Value distance) {
    return b.advance(b.advance(kernel.scratch, start), distance);
  }

  void clear(int64_t start, int64_t count) {
    b.loop(b.index(0), b.index(count), lanes,
           [&](Value at) { b.store(b.zero(floats), inScratch(start, at)); });
  }

  void clearPeaks(bool across) {
    for (const Form &form : formsThatRun(across))
      clear(form.peaks, form.lines);
  }

  // ---- The producer ----

  /// Fills the staging squares, with zeros past the last row and the last column.
  void stage(Value row, Value column) {
    Value height = b.index(side);
    if (rows.size % side != 0)
      height = b.min(height, b.sub(b.index(rows.size), row));
    if (rows.size % side != 0 || columns.size % side != 0)
      b.when(b.less(b.min(height, b.sub(b.index(columns.size), column)), b.index(side)), [&] {
        for (const Form &form : forms)
          if (form.fillsStaging)
            clear(form.staging - (isAligned ? 0 : side), side * pitch);
      });
    if (isAligned) {
      Point point = kernel.pointAlong(block.point, columns, column);
      if (columns.loop != vt::kNoLoop)
        point = point.with(columns.loop, Index::aligned(point[columns.loop].base));
      return stagePanel(point, row, height, b.index(0));
    }
    // The panels are numbered through all the passes of the vector loop.
    const int64_t length = kernel.nest.sizes[columns.loop];
    const int64_t inPass = llvm::divideCeilSigned(length, columns.microtile);
    auto panelOf = [&](Value at) {
      return b.add(b.mul(b.div(at, length), inPass), b.div(b.rem(at, length), columns.microtile));
    };
    Value last = b.min(b.add(column, side - 1), b.index(columns.size - 1));
    b.loop(panelOf(column), b.add(panelOf(last), 1), 1, [&](Value panel) {
      Value within = b.mul(b.rem(panel, inPass), columns.microtile);
      Value first = b.add(b.mul(b.div(panel, inPass), length), within);
      Point point = kernel.pointAlong(block.point, columns, first);
      stagePanel(point.with(columns.loop, Index::aligned(within)), row, height,
                 b.sub(first, column));
    });
  }

  /// The panel at `corner` goes `shift` columns into the staging squares. Its rows are taken one
  /// pass of their innermost loop at a time, so that none needs a division.
  void stagePanel(const Point &corner, Value row, Value height, Value shift) {
    Value end = b.add(row, height);
    if (rows.foldedLoops.empty())
      return stageRows(corner, {row, end}, b.sub(shift, b.mul(row, pitch)));
    const int64_t length = kernel.nest.sizes[rows.loop];
    b.loop(b.alignDown(row, length), end, length, [&](Value pass) {
      Value skipped = b.sub(row, pass);
      stageRows(kernel.pointAlong(corner, rows, pass),
                {b.max(skipped, b.index(0)), b.min(b.sub(end, pass), b.index(length))},
                b.sub(shift, b.mul(skipped, pitch)));
    });
  }

  /// Index 0 of the rows' loop would go to `origin` in the staging squares.
  void stageRows(const Point &corner, Range range, Value origin) {
    const int64_t together = kernel.tiling.epilogueRows;
    b.loop(range.begin, range.end, together, [&](Value first) {
      Values places;
      SmallVector<Point, 0> points;
      for (int64_t below : llvm::seq(together)) {
        Value row = b.add(first, below);
        if (below > 0 && kernel.nest.sizeOf(rows.loop) % together != 0)
          row = b.min(row, b.add(range.end, -1));
        places.push_back(b.add(b.mul(row, pitch), origin));
        points.push_back(corner.with(rows.loop, Index::anywhere(row)));
      }
      const int64_t inRow = kernel.tiling.vectorsInMicrotile();
      kernel.emitEpilogue(
          points, {}, [&](size_t operand, int64_t vector, const Point &point, Value value) {
            const Form &form = *std::ranges::find(forms, operand, &Form::operand);
            if (!form.fillsStaging)
              return;
            if (Value inside = kernel.lanesInside(point, columns.loop))
              value = b.select(inside, value, b.zero(floats));
            b.store(value,
                    inScratch(form.staging + vector % inRow * lanes, places[vector / inRow]));
          });
    });
  }

  // ---- Blocks ----

  /// Loads four terms, with a line in each lane. `first` is the first term of the first line.
  Values loadQuad(Pointer first, bool across) {
    if (!across)
      return llvm::map_to_vector(llvm::seq(kQuad), [&](int64_t term) {
        return b.load(floats, b.advance(first, term * pitch));
      });
    // Loads can place groups of four lanes, which leaves only the cheap shuffles within those.
    Values quad;
    for (int64_t lane : llvm::seq(kQuad)) {
      Values parts;
      for (int64_t line = lane; line < lanes; line += kQuad)
        parts.push_back(
            b.load(VectorType::get(kQuad, b.getF32Type()), b.advance(first, line * pitch)));
      for (int64_t joined = 2 * kQuad; joined <= lanes; joined *= 2)
        for (int64_t part : llvm::seq(lanes / joined))
          parts[part] = vector::ShuffleOp::create(b, parts[2 * part], parts[2 * part + 1],
                                                  llvm::to_vector(llvm::seq(joined)));
      quad.push_back(parts.front());
    }
    transposeQuads(b, quad);
    return quad;
  }

  /// The rotated terms of the vector of lines from `line`, in the run from `term`.
  Pointer rotatedAt(const Form &form, Value line, Value term) {
    return inScratch(form.rotated, b.add(b.mul(term, form.lines), b.mul(line, kRunLength)));
  }

  void rotate(Value row, Value column, bool across) {
    Value down = b.sub(row, block.rows.begin);
    Value firstTerm = across ? b.sub(column, block.columns.begin) : down;
    for (const Form &form : formsThatRun(across))
      b.loop(b.index(0), b.index(side), kRunLength, [&](Value run) {
        b.loop(b.index(0), b.index(side), lanes, [&](Value within) {
          Value corner =
              across ? b.add(b.mul(within, pitch), run) : b.add(b.mul(run, pitch), within);
          auto terms = [&, staged = inScratch(form.staging, corner)](int64_t first) {
            return loadQuad(b.advance(staged, across ? first : first * pitch), across);
          };
          Value line = across ? b.add(down, within) : within;
          Pointer peak = inScratch(form.peaks, line);
          Pointer rotated = rotatedAt(form, line, b.add(firstTerm, run));
          b.store(rotateRun(b, terms, b.load(bits, peak), form.isNarrow, rotated), peak);
        });
      });
  }

  /// Writes the blocks of the lines in `range`. Line `origin` is the first in scratch memory.
  void write(Range range, Value origin, bool across) {
    const Dimension &lines = across ? rows : columns;
    const Range &terms = across ? block.columns : block.rows;
    Value runs = b.div(b.add(b.sub(terms.end, terms.begin), kRunLength - 1), kRunLength);
    for (const Form &form : formsThatRun(across))
      b.loop(range.begin, range.end, lanes, [&](Value first) {
        const bool areNeighbours =
            form.panelLoop != vt::kNoLoop && form.panelLoop == lines.loop &&
            (lines.foldedLoops.empty() || kernel.nest.sizes[lines.loop] % lanes == 0);
        auto places = llvm::map_to_vector(llvm::seq(areNeighbours ? 1 : lanes), [&](int64_t lane) {
          Value line = b.min(b.add(first, lane), b.index(lines.size - 1));
          return kernel.blockOf(form.operand, kernel.pointAlong(block.point, lines, line),
                                terms.begin);
        });
        Value line = b.sub(first, origin);
        writeBlocks(kernel, form.operand,
                    {rotatedAt(form, line, b.index(0)), form.lines * kRunLength, runs,
                     b.load(bits, inScratch(form.peaks, line))},
                    places);
      });
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Dimension &rows;
  const Dimension &columns;
  const BlockBounds &block;
  /// The rows and the columns of a square.
  int64_t side;
  int64_t lanes;
  bool isAligned;
  /// The distance between the rows of a staging square.
  int64_t pitch;
  VectorType floats;
  VectorType bits;
  SmallVector<Form, 2> forms;
};

void runOver(Dimension &dimension, ArrayRef<int64_t> loops, const Nest &nest) {
  if (loops.empty())
    return;
  dimension.loop = loops.back();
  dimension.foldedLoops.assign(loops.drop_back());
  dimension.size = 1;
  for (int64_t loop : loops)
    dimension.size *= nest.sizes[loop];
}

} // namespace

void Tiling::findLinesAndTerms(vt::GroupOp group, const Nest &nest) {
  vt::Loops down;
  for (const vt::Loops &terms : schedule::directionsOf(group)) {
    if (llvm::is_contained(terms, columns.loop))
      runOver(columns, terms, nest);
    else
      down = terms;
  }
  const SmallVector<Form, 2> forms = formsOf(group);
  if (llvm::all_of(forms, [](const Form &form) { return form.isAcross; }))
    for (int64_t loop : llvm::seq(nest.parallelLoops)) {
      const bool isLine = loop != columns.loop && !llvm::is_contained(columns.foldedLoops, loop);
      if (forms.front().panelLoop == vt::kNoLoop ? isLine : loop == forms.front().panelLoop)
        down.push_back(loop);
    }
  runOver(rows, down, nest);
}

void Tiling::cutQuantizer(vt::GroupOp group, const Nest &nest, const schedule::Target &target,
                          int64_t tiles) {
  // With more lines, the rotated terms would leave the level-1 cache for nothing.
  constexpr int64_t kMaxLines = 64;
  const int64_t side = target.panelWidth;
  SmallVector<Form, 2> forms = formsOf(group);
  for (Dimension *dimension : {&rows, &columns})
    dimension->block = std::min<int64_t>(llvm::alignTo(dimension->size, side), vt::kChainLength);
  const bool isAcross = forms.front().isAcross;
  if (llvm::all_of(forms, [&](const Form &form) { return form.isAcross == isAcross; })) {
    Dimension &lines = isAcross ? rows : columns;
    const int64_t others = otherPoints * (isAcross ? columns : rows).blocks();
    const int64_t wanted =
        llvm::divideCeilSigned(lines.size, llvm::divideCeilSigned(tiles, others));
    lines.block = llvm::alignTo(isAcross ? std::min(wanted, kMaxLines) : wanted, side);
  }
  otherPointsInTile = llvm::divideCeilSigned(
      otherPoints, llvm::divideCeilSigned(tiles, rows.blocks() * columns.blocks()));
  rowsAreInner = true;
  scratchBytes = placeForms(forms, group, *this, nest, side) * vt::kAccumulatorBytes;
  reason = "a tile holds whole blocks";
}

void emitQuantizer(Kernel &kernel, const BlockBounds &block) { Quantizer(kernel, block).emit(); }

} // namespace voltaic::cpu
