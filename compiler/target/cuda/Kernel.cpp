#include "compiler/target/cuda/Kernel.h"

#include "compiler/target/cuda/Elements.h"

#include <fmt/ranges.h>

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

std::string_view nameOf(const Stage &stage) {
  switch (stage.kind) {
  case Stage::Kind::Map:
    return stage.body ? "map" : "reset";
  case Stage::Kind::Product:
    return stage.storesChains ? "contract_chains" : "contract";
  case Stage::Kind::Chains:
    return stage.flops > 0 ? "dot" : "sum_chains";
  case Stage::Kind::Lanes:
    return "sum_lanes";
  case Stage::Kind::Max:
    return "max";
  case Stage::Kind::Scatter:
    return "scatter";
  case Stage::Kind::Totals:
    return "add_chains";
  }
  llvm_unreachable("every kind is listed");
}

std::string_view nameOf(Staging staging) {
  constexpr std::string_view kNames[] = {"kVectorsOfTerms", "kVectorsOfLines", "kScalarsAlongTerms",
                                         "kScalarsAlongLines"};
  return kNames[static_cast<size_t>(staging)];
}

std::string describe(const Stage &stage) {
  if (stage.sizes.empty())
    return "scalars";
  return fmt::format("{}_{}", nameOf(stage), fmt::join(stage.sizes, "x"));
}

/// Loads of several terms are in flight at once only if their loop is unrolled.
int64_t unrollOf(const Stage &stage) {
  constexpr int64_t kOpsInTrip = 96;
  int64_t ops = countOps(stage.term) + 2 * std::ssize(stage.terms);
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::clamp<int64_t>(kOpsInTrip / std::max<int64_t>(ops, 1), 1, 16)));
}

/// Where a block owns rows, `first_row` and `end_row` are defined.
class StagePrinter {
public:
  StagePrinter(const Stage &stage, const Grid &grid, ArrayRef<View> views, Writer &out)
      : stage(stage), grid(grid), elements(stage, views, out), out(out) {}

  void printMap() {
    int64_t width = grid.widthOf(stage);
    out.lambda("finish", "int point", [&] { elements.finishPack(point(), "", width); });
    out.line("for_each<{}, {}, {}>({}, finish);", grid.threads, grid.pointsInBlock(stage), width,
             pointsOfBlock());
  }

  void printReduction() {
    std::string_view op = stage.kind == Stage::Kind::Max ? "Max" : "Sum";
    out.lambda("add_term", "int point, int term, float total", [&] {
      Expressions term =
          elements.term({stage, {{stage.points(), "point"}, {stage.summed(), "term"}}});
      if (term.size() == 2)
        out.line("return __fmaf_rn({}, {}, total);", term[0], term[1]);
      else
        out.line("return {}::join(total, {});", op, term[0]);
    });
    out.lambda("finish", "int point, float total", [&] { elements.finish(point(), "total"); });

    int64_t terms = stage.mostTerms();
    std::string shape =
        fmt::format("{}, {}, {}, {}", op, grid.threads, grid.pointsInBlock(stage), terms);
    if (int64_t lanes = lanesOf(stage))
      return out.line("reduce_in_lanes<{}, {}, {}>({}, add_term, finish);", shape, lanes,
                      unrollOf(stage), pointsOfBlock());
    out.lambda("terms_of", "int point", [&] { out.line("return {};", termsAt(point())); });
    std::string_view start = defineStart("int point", point());
    out.line("reduce_in_chains<{}, {}, {}, {}, {}>({}, terms_of, start, add_term, finish);", shape,
             stage.isOneChain() ? terms : vt::kChainLength, grid.teamsOf(stage), unrollOf(stage),
             start, pointsOfBlock());
  }

  void printScatter() {
    Scatter scatter(stage);
    Coordinate key{scatter.keys, "key"};
    Coordinate term{stage.summed(), "term"};
    Coordinate column{scatter.columns, "column"};
    out.line("const int warp = blockIdx.x * {} + quot(threadIdx.x, kWarp);", grid.threads / kWarp);
    out.line("if (warp >= {}) return;", scatter.warps());
    out.line("const int key = quot(warp, {});", scatter.warpsInKey());
    out.line("const int column = (rem(warp, {}) * kWarp + rem(threadIdx.x, kWarp)) * {};",
             scatter.warpsInKey(), scatter.width);
    out.lambda("id_of", "int term", [&] {
      out.line("return {};", elements.read(stage.terms.back(), {stage, {key, term}}));
    });
    out.lambda("update_of", "int term", [&] {
      const Operand &updates = stage.terms.front();
      Point at(stage, {key, term, column});
      if (scatter.width > 1 && motionOf(updates, scatter.columns) == Motion::Contiguous)
        return out.line("return {};", elements.readVector(updates, at));
      Expressions lanes;
      for (int64_t lane : llvm::seq(scatter.width))
        lanes.push_back(elements.read(updates, lane == 0 ? at : at.atLane(std::to_string(lane))));
      out.line("return Pack<float, {}>{{{{{}}}}};", scatter.width, fmt::join(lanes, ", "));
    });
    Point own(stage, {key, column});
    out.lambda("finish", fmt::format("Pack<float, {}> total", scatter.width),
               [&] { elements.finishPack(own, "total", scatter.width); });
    std::string_view start =
        defineStart("int lane", {stage, {key, {scatter.columns, "(column + lane)"}}});
    out.line("scatter_add<{}, {}>({}, column < {}, {}, start, id_of, update_of, finish);",
             scatter.width, start, own.indexOf(stage.entryLoop), scatter.columns.size(),
             termsAt(own));
  }

  void printLoneProduct(const Tile &tile) {
    Product product = *Product::of(stage);
    int64_t down = tile.countDown(product);
    int64_t across = tile.countAcross(product);
    out.line("const int batch = quot(blockIdx.x, {});", down * across);
    out.line("const Range rows{{rem(quot(blockIdx.x, {}), {}) * {}, {}}};", across, down,
             tile.rows(), product.rows());
    out.line("const int first_column = rem(blockIdx.x, {}) * {};", across, tile.columns());
    out.line("{}", defineProduct(product, tile));
  }

  void printFusedProduct(const Tile &tile) {
    Product product = *Product::of(stage);
    out.line("const int batch = quot(first_row, {});", grid.period);
    out.line("const Range rows{{first_row - batch * {0}, end_row - batch * {0}}};", grid.period);
    std::string call = defineProduct(product, tile);
    out.line("#pragma unroll 1");
    out.block(fmt::format("for (int first_column = 0; first_column < {}; first_column += {})",
                          product.columns(), tile.columns()),
              [&] {
                out.line("{}", call);
                out.line("__syncthreads();");
              });
  }

private:
  Point point() const { return {stage, {{stage.points(), "point"}}}; }

  std::string termsAt(const Point &at) const {
    return fmt::format("Range{{{}, {}}}", elements.firstTerm(at), elements.endOfTerms(at));
  }

  /// Defines the lambda `start`, and returns what it stands for.
  std::string_view defineStart(std::string_view parameters, const Point &at) {
    out.lambda("start", parameters, [&] {
      out.line("return {};", stage.start ? elements.read(*stage.start, at) : "0.0f");
    });
    return !stage.start ? "kFromZero" : stage.isOneChain() ? "kStartsChain" : "kStartsTotal";
  }

  std::string pointsOfBlock() const {
    return fmt::format("{{first_row * {0}, end_row * {0}}}", grid.pointsInRow(stage));
  }

  /// Defines the lambdas, and returns the statement that computes the tile at `first_column`.
  std::string defineProduct(const Product &product, const Tile &tile) {
    Coordinate batch{product.batch, "batch"};
    Coordinate term{stage.summed(), "first", "term", tile.depth};
    if (stage.part && stage.part->grain % tile.depth != 0)
      term = {stage.summed(), "(first + term)"};
    auto defineRead = [&](std::string_view name, const Factor &factor) {
      out.lambda(name, "int line, int first, int term", [&] {
        Point at(stage, {batch, {factor.lines, "line"}, term});
        out.line("return {};", factor.takesVectors() ? elements.readVector(*factor.operand, at)
                                                     : elements.read(*factor.operand, at));
      });
    };
    defineRead("read_left", product.left);
    defineRead("read_right", product.right);
    Point own(stage, {batch, {product.left.lines, "row"}, {product.right.lines, "column"}});
    int64_t width = widthAlong(stage, product.right.lines);
    out.lambda("finish", fmt::format("int row, int column, Pack<float, {}> total", width),
               [&] { elements.finishPack(own, "total", width); });

    out.line("using Shape = Tile<{}, {}, {}, {}, {}, {}>; // {} x {}", tile.threadRows,
             tile.threadColumns, tile.warpsDown, tile.warpsAcross, tile.depth, tile.teams,
             tile.rows(), tile.columns());
    out.line("const Range terms{{{}{}, {}}};", elements.firstTerm(own),
             stage.storesChains ? fmt::format(" + {} * kChain", own.indexOf(0)) : "",
             elements.endOfTerms(own));
    std::string_view start = defineStart("int row, int column", own);
    return fmt::format("contract<Shape, {}, {}, {}, {}, {}>(rows, {{first_column, {}}}, terms, "
                       "start, read_left, read_right, finish);",
                       nameOf(product.left.staging), nameOf(product.right.staging),
                       product.chains() > tile.teams, width, start, product.columns());
  }

  const Stage &stage;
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

void printStages(const Task &task, const Grid &grid, ArrayRef<View> views, Writer &out) {
  SmallVector<int64_t> phases = phasesOf(task);
  for (auto [index, stage] : llvm::enumerate(task.stages)) {
    StagePrinter printer(stage, grid, views, out);
    const std::optional<Tile> &tile = grid.tiles[index];
    auto print = [&] {
      if (tile)
        task.stages.size() == 1 ? printer.printLoneProduct(*tile)
                                : printer.printFusedProduct(*tile);
      else if (stage.kind == Stage::Kind::Scatter)
        printer.printScatter();
      else if (stage.kind == Stage::Kind::Map)
        printer.printMap();
      else
        printer.printReduction();
    };
    if (task.stages.size() == 1)
      return print();
    // A product ends with a barrier of its own.
    if (index > 0 && phases[index] != phases[index - 1] && !grid.tiles[index - 1])
      out.line("__syncthreads();");
    out.line("// {}", describe(stage));
    out.block("", print);
  }
}

std::string typeOf(const Use &use) {
  return fmt::format("{}{}", use.isWritten ? "" : "const ",
                     use.view.buffer->isFloat ? "float" : "int");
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

} // namespace

Kernel::Kernel(const Task &task, const Card &card)
    : grid(task, card), parameters(task), sharedFloats(grid.scratchFloats) {
  Writer out;
  bool isFused = task.stages.size() > 1;
  const Stage &first = task.stages.front();
  if (isFused || (first.kind != Stage::Kind::Product && first.kind != Stage::Kind::Scatter))
    defineRows(grid, out);

  SmallVector<View> views;
  for (auto [index, tensor] : llvm::enumerate(parameters.tensors)) {
    const View &view = views.emplace_back(tensor.view);
    if (view.buffer->isShared) {
      int64_t inRow = view.elements / grid.rows;
      out.line("const Tensor<{0}, {1}> t{2}{{shared_at<{0}>({3}), first_row * {4}}};",
               typeOf(tensor), inRow * grid.rowsEach, index, view.buffer->offset, inRow);
      sharedFloats = std::max(sharedFloats, view.buffer->offset + inRow * grid.rowsEach);
      continue;
    }
    std::string data = fmt::format("p{}", tensor.pointer);
    if (parameters.sharesPointers)
      data = fmt::format("reinterpret_cast<{} *>({} + {})", typeOf(tensor), data, tensor.distance);
    out.line("const Tensor<{}, {}> t{}{{{}, 0}};", typeOf(tensor), view.elements, index, data);
  }
  printStages(task, grid, views, out);

  stem = isFused ? fmt::format("fused{}_{}", task.stages.size(), describe(task.main()))
                 : describe(first);
  text = fmt::format("(\n    {}) {{\n{}}}\n",
                     fmt::join(declarePointers(parameters, isFused), ",\n    "), out.text);
}

} // namespace voltaic::cuda
