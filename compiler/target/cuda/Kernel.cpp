#include "compiler/target/cuda/Kernel.h"

#include "compiler/target/cuda/Elements.h"
#include "compiler/target/cuda/Tables.h"

#include <fmt/ranges.h>

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

std::string_view nameOf(const Nest &nest) {
  if (nest.isGemm)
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

/// Prints one nest. If a block owns rows, the kernel has already defined `first_row` and `end_row`.
class NestPrinter {
public:
  NestPrinter(const Nest &nest, const Grid &grid, ArrayRef<View> views, Writer &out)
      : nest(nest), grid(grid), elements(nest, views, out), out(out) {}

  void printMap() {
    int64_t width = grid.widthOf(nest);
    out.lambda("finish", "int point", [&] { elements.finishPack(point(), "", width); });
    out.line("for_each<{}, {}, {}>({}, finish);", grid.threads, grid.pointsInBlock(nest), width,
             pointsOfBlock());
  }

  void printReduction() {
    std::string_view op = nest.kind == GroupKind::Max ? "Max" : "Sum";
    out.lambda("add_term", "int point, int term, float total", [&] {
      Expressions term =
          elements.runPrologue({nest, {{nest.points(), "point"}, {nest.summed(), "term"}}});
      if (term.size() == 2)
        out.line("return __fmaf_rn({}, {}, total);", term[0], term[1]);
      else
        out.line("return {}::join(total, {});", op, term[0]);
    });
    out.lambda("finish", "int point, float total", [&] { elements.finish(point(), "total"); });

    int64_t terms = nest.maxTerms();
    std::string shape =
        fmt::format("{}, {}, {}, {}", op, grid.threads, grid.pointsInBlock(nest), terms);
    if (int64_t lanes = lanesOf(nest))
      return out.line("reduce_in_lanes<{}, {}, {}>({}, add_term, finish);", shape, lanes,
                      unrollOf(nest), pointsOfBlock());
    out.lambda("terms_of", "int point", [&] { out.line("return {};", termsAt(point())); });
    std::string_view start = defineStart("int point", point());
    out.line("reduce_in_chains<{}, {}, {}, {}, {}>({}, terms_of, start, add_term, finish);", shape,
             nest.isOneChain() ? terms : vt::kChainLength, grid.splitKOf(nest), unrollOf(nest),
             start, pointsOfBlock());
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

  void printLoneGemm(const Tile &tile) {
    Gemm gemm = *Gemm::of(nest);
    int64_t down = tile.countDown(gemm);
    int64_t across = tile.countAcross(gemm);
    out.line("const int batch = quot(blockIdx.x, {});", down * across);
    out.line("const Range rows{{rem(quot(blockIdx.x, {}), {}) * {}, {}}};", across, down,
             tile.rows(), gemm.rows());
    out.line("const int first_column = rem(blockIdx.x, {}) * {};", across, tile.columns());
    out.line("{}", defineGemm(gemm, tile));
  }

  void printFusedGemm(const Tile &tile) {
    Gemm gemm = *Gemm::of(nest);
    out.line("const int batch = quot(first_row, {});", grid.period);
    out.line("const Range rows{{first_row - batch * {0}, end_row - batch * {0}}};", grid.period);
    std::string call = defineGemm(gemm, tile);
    out.line("#pragma unroll 1");
    out.block(fmt::format("for (int first_column = 0; first_column < {}; first_column += {})",
                          gemm.columns(), tile.columns()),
              [&] {
                out.line("{}", call);
                out.line("__syncthreads();");
              });
  }

private:
  Point point() const { return {nest, {{nest.points(), "point"}}}; }

  std::string termsAt(const Point &at) const {
    return fmt::format("Range{{{}, {}}}", elements.firstTerm(at), elements.endOfTerms(at));
  }

  /// Defines the lambda `start`, and returns the name of the constant that says how it is used.
  std::string_view defineStart(std::string_view parameters, const Point &at) {
    out.lambda("start", parameters, [&] {
      out.line("return {};", nest.start ? elements.read(*nest.start, at) : "0.0f");
    });
    return !nest.start ? "kFromZero" : nest.isOneChain() ? "kStartsChain" : "kStartsTotal";
  }

  std::string pointsOfBlock() const {
    return fmt::format("{{first_row * {0}, end_row * {0}}}", grid.pointsInRow(nest));
  }

  /// Defines the lambdas, and returns the statement that computes the tile at `first_column`.
  std::string defineGemm(const Gemm &gemm, const Tile &tile) {
    Coordinate batch{gemm.batch, "batch"};
    Coordinate term{nest.summed(), "first", "term", tile.depth};
    if (nest.part && nest.part->grain % tile.depth != 0)
      term = {nest.summed(), "(first + term)"};
    auto defineRead = [&](std::string_view name, const Factor &factor) {
      out.lambda(name, "int line, int first, int term", [&] {
        Point at(nest, {batch, {factor.lines, "line"}, term});
        out.line("return {};", elements.read(*factor.operand, at, {}, factor.takesVectors()));
      });
    };
    defineRead("read_left", gemm.left);
    defineRead("read_right", gemm.right);
    Point own(nest, {batch, {gemm.left.lines, "row"}, {gemm.right.lines, "column"}});
    int64_t width = widthAlong(nest, gemm.right.lines);
    out.lambda("finish", fmt::format("int row, int column, Pack<float, {}> total", width),
               [&] { elements.finishPack(own, "total", width); });

    out.line("using Shape = Tile<{}, {}, {}, {}, {}, {}>; // {} x {}", tile.threadRows,
             tile.threadColumns, tile.warpsDown, tile.warpsAcross, tile.depth, tile.splitK,
             tile.rows(), tile.columns());
    out.line("const Range terms{{{}{}, {}}};", elements.firstTerm(own),
             nest.isSplitK ? fmt::format(" + {} * kChain", own.indexOf(0)) : "",
             elements.endOfTerms(own));
    std::string_view start = defineStart("int row, int column", own);
    return fmt::format("contract<Shape, {}, {}, {}, {}, {}>(rows, {{first_column, {}}}, terms, "
                       "start, read_left, read_right, finish);",
                       nameOf(gemm.left.staging), nameOf(gemm.right.staging),
                       gemm.chains() > tile.splitK, width, start, gemm.columns());
  }

  const Nest &nest;
  const Grid &grid;
  Elements elements;
  Writer &out;
};

void defineRows(const Grid &grid, Writer &out) {
  if (grid.blocks == 1)
    return out.line("constexpr int first_row = 0, end_row = {};", grid.rows);
  if (grid.period % grid.rowsEach == 0)
    return out.line("const int first_row = blockIdx.x * {0}, end_row = first_row + {0};",
                    grid.rowsEach);
  if (grid.period == grid.rows)
    return out.line("const int first_row = blockIdx.x * {0}, end_row = min(first_row + {0}, {1});",
                    grid.rowsEach, grid.rows);
  int64_t blocksInPeriod = divideCeilSigned(grid.period, grid.rowsEach);
  out.line("const int period = quot(blockIdx.x, {}) * {};", blocksInPeriod, grid.period);
  out.line("const int first_row = period + rem(blockIdx.x, {}) * {};", blocksInPeriod,
           grid.rowsEach);
  out.line("const int end_row = min(first_row + {}, period + {});", grid.rowsEach, grid.period);
}

void printNests(const Task &task, const Grid &grid, ArrayRef<View> views, Writer &out) {
  SmallVector<int64_t> phases = phasesOf(task);
  for (auto [index, nest] : llvm::enumerate(task.nests)) {
    NestPrinter printer(nest, grid, views, out);
    const std::optional<Tile> &tile = grid.tiles[index];
    auto print = [&] {
      if (tile)
        task.nests.size() == 1 ? printer.printLoneGemm(*tile) : printer.printFusedGemm(*tile);
      else if (nest.kind == GroupKind::Scatter)
        printer.printScatter();
      else if (isTableKernel(nest))
        printer.printOnTable();
      else if (nest.kind == GroupKind::Map)
        printer.printMap();
      else
        printer.printReduction();
    };
    if (task.nests.size() == 1)
      return print();
    // A GEMM ends with a barrier of its own.
    if (index > 0 && phases[index] != phases[index - 1] && !grid.tiles[index - 1])
      out.line("__syncthreads();");
    out.line("// {}", stemOf(nest));
    out.block("", print);
  }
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
  return fmt::format("{}_{}", nameOf(nest), fmt::join(nest.sizes, "x"));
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
    : grid(task, gpu), parameters(task), sharedBytes(grid.scratchBytes) {
  Writer out;
  bool isFused = task.nests.size() > 1;
  const Nest &first = task.nests.front();
  if (isFused || (!first.isGemm && first.kind != GroupKind::Scatter && !isTableKernel(first)))
    defineRows(grid, out);

  SmallVector<View> views;
  for (auto [index, tensor] : llvm::enumerate(parameters.tensors)) {
    const View &view = views.emplace_back(tensor.view);
    if (view.buffer->isShared) {
      int64_t inRow = view.elements / grid.rows;
      // `shared_at` counts in floats, and a pointer that tensors share counts in ints.
      out.line("const Tensor<{0}, {1}> t{2}{{shared_at<{0}>({3}), first_row * {4}}};",
               typeOf(tensor), inRow * grid.rowsEach, index,
               view.buffer->offset / schema::sizeOf(vt::DType::F32), inRow);
      sharedBytes = std::max(sharedBytes, view.buffer->offset +
                                              inRow * grid.rowsEach * view.buffer->elementBytes());
      continue;
    }
    std::string data = fmt::format("p{}", tensor.pointer);
    if (parameters.sharesPointers)
      data = fmt::format("reinterpret_cast<{} *>({} + {})", typeOf(tensor), data,
                         tensor.distance / schema::sizeOf(vt::DType::I32));
    out.line("const Tensor<{}, {}> t{}{{{}, 0}};", typeOf(tensor), view.elements, index, data);
  }
  printNests(task, grid, views, out);

  stem =
      isFused ? fmt::format("fused{}_{}", task.nests.size(), stemOf(task.main())) : stemOf(first);
  text = fmt::format("(\n    {}) {{\n{}}}\n",
                     fmt::join(declarePointers(parameters, isFused), ",\n    "), out.text);
}

} // namespace voltaic::cuda
