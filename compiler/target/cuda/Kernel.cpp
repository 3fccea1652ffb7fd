#include "compiler/target/cuda/Kernel.h"

#include "compiler/target/cuda/Elements.h"
#include "compiler/target/cuda/PrintMma.h"
#include "compiler/target/cuda/PrintTile.h"
#include "compiler/target/cuda/Quantizer.h"
#include "compiler/target/cuda/Tables.h"

#include <fmt/ranges.h>

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

std::string_view nameOf(const Nest &nest) {
  if (nest.multipliesInt8())
    return nest.isSplitK ? "mma_chains" : "mma";
  if (Gemm::of(nest))
    return nest.isSplitK ? "contract_chains" : "contract";
  if (nest.addsChains)
    return "add_chains";
  if (nest.kind == GroupKind::Map && !nest.epilogue)
    return "reset";
  return nest.kind == GroupKind::Contract ? "dot" : vt::stringifyGroupKind(nest.kind);
}

std::string_view nameOf(Staging staging) {
  constexpr std::string_view kNames[] = {"kVectorsOfTerms", "kVectorsOfLines", "kScalarsAlongTerms",
                                         "kScalarsAlongLines"};
  return kNames[static_cast<size_t>(staging)];
}

/// Loads of several terms are in flight at once only if their loop is unrolled.
int64_t unrollOf(const Nest &nest) {
  constexpr int64_t kOpsInTrip = 96;
  int64_t ops = countOps(nest.prologue) + 2 * std::ssize(nest.terms);
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::clamp<int64_t>(kOpsInTrip / std::max<int64_t>(ops, 1), 1, 16)));
}

/// Prints one nest. In a fused kernel, `printTile` has already defined the variables of its cuts.
class NestPrinter {
public:
  NestPrinter(const Task &task, const Nest &nest, const Grid &grid, ArrayRef<View> views,
              Writer &out)
      : nest(nest), grid(grid), block(task.blockIndex(grid.blocks)), elements(nest, views, out),
        out(out) {
    for (auto [number, origin] : llvm::enumerate(nest.origins))
      out.line("const int {} = {};", Cut::originOf(Cut::Piece, number),
               elements.read(origin, {nest, {}}));
  }

  void printMap() {
    int64_t width = grid.widthOf(nest);
    out.lambda("finish", "int point", [&] {
      leaveOutsideTile(point());
      elements.finishPack(point(), "", width);
    });
    out.line("for_each<{}, {}, {}>({}, finish);", grid.threads, grid.pointsInBlock(nest), width,
             pointsOfBlock());
  }

  void printReduction() {
    std::string_view op = nest.kind == GroupKind::Max ? "Max" : "Sum";
    out.lambda("add_term", "int point, int term, float total", [&] {
      Point at(nest, {{nest.points(), "point"}, {nest.summed(), "term"}});
      leaveOutsideTile(at, " total");
      if (Axis terms = nest.summed(); lanesOf(nest) != 0 && terms.grains != terms.sizes)
        out.line("if (term >= {}) return total;", endOf(nest, terms));
      Expressions term = elements.runPrologue(at);
      if (term.size() == 2)
        out.line("return __fmaf_rn({}, {}, total);", term[0], term[1]);
      else
        out.line("return {}::join(total, {});", op, term[0]);
    });
    out.lambda("finish", "int point, float total", [&] {
      leaveOutsideTile(point());
      if (nest.carry && lanesOf(nest) == 0)
        out.block("if (!is_last)", [&] {
          out.line("{} = total;", elements.read(*nest.carry, point()));
          out.line("return;");
        });
      elements.finish(point(), "total");
    });

    int64_t terms = nest.maxTerms();
    // Few blocks run side by side, so each thread needs several loads in flight.
    if (hasLongRows(nest))
      return out.line("reduce_long_rows<{}, {}, {}, {}, {}>({}, add_term, finish);", op,
                      grid.threads, terms, kTermsOfLongRow,
                      std::min(8 * unrollOf(nest), kTermsOfLongRow), pointsOfBlock());
    std::string shape =
        fmt::format("{}, {}, {}, {}", op, grid.threads, grid.pointsInBlock(nest), terms);
    if (int64_t lanes = lanesOf(nest))
      return out.line("reduce_in_lanes<{}, {}, {}>({}, add_term, finish{});", shape, lanes,
                      unrollOf(nest), pointsOfBlock(),
                      nest.carry ? fmt::format(", Carry{{&{}, is_first, is_last}}",
                                               elements.read(*nest.carry, {nest, {}}))
                                 : "");
    out.lambda("terms_of", "int point", [&] { out.line("return {};", termsAt(point())); });
    std::string_view start = defineStart("int point", point());
    std::string open = defineOpenChain("int point", point());
    out.line("reduce_in_chains<{}, {}, {}, {}, {}>({}, terms_of, start, add_term, finish{});",
             shape, nest.isOneChain() ? terms : vt::kChainLength, grid.splitKOf(nest),
             unrollOf(nest), start, pointsOfBlock(), open);
  }

  void printScatter() {
    Scatter scatter(nest);
    Coordinate key{scatter.keys, "key"};
    Coordinate term{nest.summed(), "term"};
    Coordinate column{scatter.columns, "column"};
    out.line("const int warp = blockIdx.x * {} + quot(threadIdx.x, kWarp);", grid.threads / kWarp);
    out.line("if (warp >= {}) return;", scatter.warps());
    out.line("const int key = quot(warp, {});", scatter.warpsInKey());
    out.line("const int column = (rem(warp, {}) * kWarp + rem(threadIdx.x, kWarp)) * {};",
             scatter.warpsInKey(), scatter.width);
    out.lambda("update_of", "int term", [&] {
      const Operand &updates = nest.terms.front();
      Point at(nest, {key, term, column});
      if (scatter.width > 1 && accessPatternOf(updates, scatter.columns) == AccessPattern::Aligned)
        return out.line("return {};", elements.read(updates, at, {}, /*asVector=*/true));
      Expressions lanes;
      for (int64_t lane : llvm::seq(scatter.width))
        lanes.push_back(elements.read(updates, lane == 0 ? at : at.atLane(std::to_string(lane))));
      out.line("return Pack<float, {}>{{{{{}}}}};", scatter.width, fmt::join(lanes, ", "));
    });
    Point own(nest, {key, column});
    out.lambda("finish", fmt::format("Pack<float, {}> total", scatter.width),
               [&] { elements.finishPack(own, "total", scatter.width); });
    std::string_view start =
        defineStart("int lane", {nest, {key, {scatter.columns, "(column + lane)"}}});
    if (vt::sumsSegments(nest.epilogue->getParentOfType<vt::GroupOp>()))
      return printSegmentSum(nest, scatter, elements, out);
    out.lambda("id_of", "int term", [&] {
      out.line("return {};", elements.read(nest.terms.back(), {nest, {key, term}}));
    });
    out.line("scatter_add<{}, {}>({}, column < {}, {}, start, id_of, update_of, finish);",
             scatter.width, start, own.indexOf(nest.entryLoop), scatter.columns.size(),
             termsAt(own));
  }

  void printOnTable() { printTableKernel(nest, grid, elements, out); }

  void printQuantize() { printQuantizer(nest, block, elements, out); }
  void printInt8Gemm() { printMma(nest, *grid.mma, block, elements, out); }

  void printLoneGemm(const Tile &tile) {
    Gemm gemm = *Gemm::of(nest);
    int64_t down = tile.countDown(gemm);
    int64_t across = tile.countAcross(gemm);
    out.line("const int batch = quot({}, {});", block, down * across);
    out.line("const Range rows{{rem(quot({}, {}), {}) * {}, {}}};", block,
             grid.runsDownFirst ? 1 : across, down, tile.rows(), gemm.rows());
    out.line("const int first_column = rem(quot({}, {}), {}) * {};", block,
             grid.runsDownFirst ? down : 1, across, tile.columns());
    out.line("{}", defineGemm(gemm, tile));
  }

  void printFusedGemm(const Tile &tile) {
    Gemm gemm = *Gemm::of(nest);
    auto loop = [&](std::string_view index, const Axis &axis, int64_t step, auto fill) {
      out.line("#pragma unroll 1");
      out.block(
          fmt::format("for (int {0} = 0; {0} < {1}; {0} += {2})", index, endOf(nest, axis), step),
          fill);
    };
    loop("batch", gemm.batch, 1, [&] {
      std::string call = defineGemm(gemm, tile);
      loop("first_row", gemm.left.lines, tile.rows(), [&] {
        out.line("const Range rows{{first_row, {}}};", endOf(nest, gemm.left.lines));
        loop("first_column", gemm.right.lines, tile.columns(), [&] {
          out.line("{}", call);
          out.line("__syncthreads();");
        });
      });
    });
  }

private:
  Point point() const { return {nest, {{nest.points(), "point"}}}; }

  /// Returns `value` from the current lambda at the points that a short tile lacks.
  void leaveOutsideTile(const Point &at, std::string_view value = {}) {
    if (std::string inside = at.isInTile(); !inside.empty())
      out.line("if (!({})) return{};", inside, value);
  }

  std::string termsAt(const Point &at) const {
    return fmt::format("Range{{{}, {}}}", elements.firstTerm(at), elements.endOfTerms(at));
  }

  /// Defines the lambda `start`, and returns the name of the constant that says how it is used.
  std::string_view defineStart(std::string_view parameters, const Point &at) {
    out.lambda("start", parameters, [&] {
      if (nest.carry)
        return out.line("return is_first ? {}::neutral() : {};",
                        nest.kind == GroupKind::Max ? "Max" : "Sum",
                        elements.read(*nest.carry, at));
      out.line("return {};", nest.start ? elements.read(*nest.start, at) : "0.0f");
    });
    if (!nest.start && !nest.carry)
      return "kFromZero";
    return nest.isOneChain() ? "kStartsChain" : "kStartsTotal";
  }

  /// Returns the last argument of a sum that has an open chain, with its comma, and else nothing.
  std::string defineOpenChain(std::string_view parameters, const Point &at) {
    if (!nest.openChain)
      return {};
    out.lambda("place_of", parameters,
               [&] { out.line("return &{};", elements.read(nest.openChain->sums, at)); });
    return fmt::format(", open_chain<{}, {}>(place_of)", nest.openChain->isResumed,
                       nest.openChain->staysOpen);
  }

  std::string pointsOfBlock() const {
    if (grid.pointsEach == 0 || grid.blocks == 1)
      return fmt::format("{{0, {}}}", endOf(nest, nest.points()));
    int64_t points = nest.points().size();
    std::string first = fmt::format("{} * {}", block, grid.pointsEach);
    return fmt::format(fmt::runtime(points % grid.pointsEach == 0 ? "{{{0}, {0} + {1}}}"
                                                                  : "{{{0}, min({0} + {1}, {2})}}"),
                       first, grid.pointsEach, points);
  }

  /// Defines the lambdas, and returns the statement that computes the tile at `first_column`.
  std::string defineGemm(const Gemm &gemm, const Tile &tile) {
    Coordinate batch{gemm.batch, "batch"};
    Coordinate term{nest.summed(), "first", "term", tile.depth};
    if (nest.openChain || (nest.part && nest.part->grain % tile.depth != 0))
      term = {nest.summed(), "(first + term)"};
    auto defineRead = [&](std::string_view name, const Factor &factor) {
      out.lambda(name, "int line, int first, int term", [&] {
        Point at(nest, {batch, {factor.lines, "line"}, term});
        std::string_view zero = factor.takesVectors() ? " Pack<float, 4>()" : " 0.0f";
        if (nest.openChain && nest.openChain->isResumed)
          out.line("if (first + term < 0) return{};", zero);
        leaveOutsideTile(at, zero);
        out.line("return {};", elements.readFirstInside(factor.pieces, at, factor.takesVectors()));
      });
    };
    defineRead("read_left", gemm.left);
    defineRead("read_right", gemm.right);
    Point own(nest, {batch, {gemm.left.lines, "row"}, {gemm.right.lines, "column"}});
    int64_t width = widthAlong(nest, gemm.right.lines);
    out.lambda("finish", fmt::format("int row, int column, Pack<float, {}> total", width), [&] {
      leaveOutsideTile(own);
      if (nest.carry)
        out.block("if (!is_last)", [&] {
          for (int64_t lane : llvm::seq(width))
            out.line("{} = total[{}];",
                     elements.read(*nest.carry, lane == 0 ? own : own.atLane(std::to_string(lane))),
                     lane);
          out.line("return;");
        });
      elements.finishPack(own, "total", width);
    });

    out.line("using Shape = Tile<{}, {}, {}, {}, {}, {}>; // {} x {}", tile.threadRows,
             tile.threadColumns, tile.warpsDown, tile.warpsAcross, tile.depth, tile.splitK,
             tile.rows(), tile.columns());
    out.line("const Range terms{{{}{}, {}}};", elements.firstTerm(own),
             nest.isSplitK ? fmt::format(" + {} * kChain", own.indexOf(0)) : "",
             elements.endOfTerms(own));
    std::string_view start = defineStart("int row, int column", own);
    std::string open = defineOpenChain("int row, int column", own);
    return fmt::format("contract<Shape, {}, {}, {}, {}, {}>(rows, {{first_column, {}}}, terms, "
                       "start, read_left, read_right, finish{});",
                       nameOf(gemm.left.staging), nameOf(gemm.right.staging),
                       gemm.chains() > tile.splitK, width, start, endOf(nest, gemm.right.lines),
                       open);
  }

  const Nest &nest;
  const Grid &grid;
  std::string block;
  Elements elements;
  Writer &out;
};

void printNests(const Task &task, const Grid &grid, ArrayRef<View> views, Writer &out) {
  auto print = [&](size_t index) {
    const Nest &nest = task.nests[index];
    NestPrinter printer(task, nest, grid, views, out);
    if (const std::optional<Tile> &tile = grid.tiles[index])
      task.isFused() ? printer.printFusedGemm(*tile) : printer.printLoneGemm(*tile);
    else if (grid.mma)
      printer.printInt8Gemm();
    else if (nest.kind == GroupKind::Quantize)
      printer.printQuantize();
    else if (nest.kind == GroupKind::Scatter)
      printer.printScatter();
    else if (isTableKernel(nest))
      printer.printOnTable();
    else if (nest.kind == GroupKind::Map)
      printer.printMap();
    else
      printer.printReduction();
  };
  if (!task.isFused())
    return print(0);
  printTile(
      task, views,
      [&](size_t index) {
        out.line("// {}", stemOf(task.nests[index]));
        out.block("", [&] { print(index); });
      },
      out);
}

std::string typeOf(const Use &use) {
  return fmt::format("{}{}", use.isWritten ? "" : "const ", namesOf(use.view.buffer->type).stored);
}

Expressions declarePointers(const Parameters &parameters, bool isFused) {
  Expressions declarations;
  for (auto [index, pointer] : llvm::enumerate(parameters.pointers)) {
    // `__restrict__` would let a load pass the barrier that makes another thread's store visible.
    bool isHandedOn = isFused && pointer.isRead && pointer.isWritten;
    declarations.push_back(
        parameters.sharesPointers
            ? fmt::format("int *p{}", index)
            : fmt::format("{} *{}p{}", typeOf(pointer), isHandedOn ? "" : "__restrict__ ", index));
  }
  return declarations;
}

bool moveAlike(const View &a, const View &b) {
  return a.buffer->space == b.buffer->space && a.buffer->port == b.buffer->port &&
         a.iterationStrides == b.iterationStrides;
}

void widen(Use &pointer, const Use &tensor) {
  int64_t end = std::max(pointer.view.offset() + pointer.view.bytes(),
                         tensor.view.offset() + tensor.view.bytes());
  if (tensor.view.offset() < pointer.view.offset())
    pointer.view = tensor.view;
  pointer.view.elements =
      llvm::divideCeilSigned(end - pointer.view.offset(), pointer.view.buffer->elementBytes());
  pointer.isRead |= tensor.isRead;
  pointer.isWritten |= tensor.isWritten;
}

} // namespace

std::string stemOf(const Nest &nest) {
  if (nest.sizes.empty())
    return "scalars";
  return fmt::format("{}_{}", nameOf(nest), fmt::join(nest.sizesAbove(Cut::Block), "x"));
}

Parameters::Parameters(const Task &task) {
  task.forEachOperand([&](const Operand &operand, bool writes) {
    auto found = std::ranges::find(tensors, operand.view, &Tensor::view);
    Tensor &tensor = found == tensors.end() ? tensors.emplace_back(Tensor{{operand.view}}) : *found;
    (writes ? tensor.isWritten : tensor.isRead) = true;
  });

  auto inMemory = llvm::make_filter_range(
      tensors, [](const Tensor &tensor) { return !tensor.view.buffer->isShared; });
  sharesPointers = tensors.size() > kMaxPointers;
  for (Tensor &tensor : inMemory) {
    auto serves = [&](const Use &pointer) {
      return sharesPointers && moveAlike(pointer.view, tensor.view);
    };
    tensor.pointer = llvm::find_if(pointers, serves) - pointers.begin();
    if (tensor.pointer == pointers.size())
      pointers.push_back({tensor.view});
    widen(pointers[tensor.pointer], tensor);
  }
  for (Tensor &tensor : inMemory)
    tensor.distance = tensor.view.offset() - pointers[tensor.pointer].view.offset();
}

Kernel::Kernel(const Task &task, const GpuTarget &gpu)
    : grid(task, gpu), parameters(task), sharedBytes(grid.scratchBytes + task.tileBytes) {
  Writer out;
  bool isFused = task.isFused();
  SmallVector<View> views;
  for (auto [index, tensor] : llvm::enumerate(parameters.tensors)) {
    const View &view = views.emplace_back(tensor.view);
    if (view.buffer->isShared) {
      // `shared_at` counts in floats, and a pointer that tensors share counts in ints.
      out.line("const Tensor<{0}, {1}> t{2}{{shared_at<{0}>({3})}};", typeOf(tensor), view.elements,
               index, (grid.scratchBytes + view.buffer->offset) / schema::sizeOf(vt::DType::F32));
      continue;
    }
    std::string data = fmt::format("p{}", tensor.pointer);
    if (parameters.sharesPointers)
      data = fmt::format("reinterpret_cast<{} *>({} + {})", typeOf(tensor), data,
                         tensor.distance / schema::sizeOf(vt::DType::I32));
    out.line("const Tensor<{}, {}> t{}{{{}}};", typeOf(tensor), view.elements, index, data);
  }
  printNests(task, grid, views, out);

  stem = isFused ? fmt::format("fused{}_{}", task.nests.size(), stemOf(task.main()))
                 : stemOf(task.main());
  text = fmt::format("(\n    {}) {{\n{}}}\n",
                     fmt::join(declarePointers(parameters, isFused), ",\n    "), out.text);
}

} // namespace voltaic::cuda
