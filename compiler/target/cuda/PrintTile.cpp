#include "compiler/target/cuda/PrintTile.h"

#include "compiler/ir/Tiles.h"
#include "compiler/target/cuda/Grid.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

class TilePrinter {
public:
  TilePrinter(const Task &kernel, function_ref<void(size_t)> printNest, Writer &out)
      : kernel(kernel), phases(phasesOf(kernel)), printNest(printNest), out(out) {}

  void print(ArrayRef<View> views) {
    defineTile();
    if (!kernel.band)
      return printBody(fmt::format("{{0, {}}}", kernel.columns));

    SmallVector<std::string> known{"false"};
    SmallVector<std::string> own;
    for (const Operand &guard : kernel.guards)
      (guard.view.buffer->isShared ? own : known)
          .push_back(fmt::format("t{}[0]", llvm::find(views, guard.view) - views.begin()));
    out.line("bool is_banded = !({});", fmt::join(known, " || "));
    if (own.empty())
      return printBody(visibleColumns());
    out.line("#pragma unroll 1");
    out.block("for (;; is_banded = false)", [&] {
      out.line("if (threadIdx.x == 0) {} = 0;", fmt::join(own, " = "));
      out.line("__syncthreads();");
      printBody(visibleColumns());
      out.line("__syncthreads();");
      out.line("if (!is_banded || !({})) break;", fmt::join(own, " || "));
      out.line("__syncthreads();");
    });
  }

private:
  void defineTile() {
    int64_t inner = kernel.blocks();
    for (auto [number, size, tile] : llvm::enumerate(kernel.sizes, kernel.tile)) {
      int64_t count = llvm::divideCeilSigned(size, tile);
      if (count == 1)
        continue;
      inner /= count;
      std::string origin = Cut::originOf(Cut::Block, number);
      out.line("const int {} = rem(quot({}, {}), {}) * {};", origin,
               kernel.blockIndex(kernel.blocks()), inner, count, tile);
      if (size % tile != 0)
        out.line("const int {} = min({}, {} - {});", Cut::extentOf(Cut::Block, number), tile, size,
                 origin);
    }
  }

  /// The columns have to begin with a chain, unless they all lie in the first.
  std::string visibleColumns() const {
    size_t rows = kernel.band.getRows();
    std::string first =
        kernel.tile[rows] < kernel.sizes[rows] ? Cut::originOf(Cut::Block, rows) : "0";
    return fmt::format(
        " = visible_columns<{0}, {1}, {2}>(is_banded, {3} + {4}, {3} + {5})", kernel.columns,
        kernel.columns > vt::kChainLength ? vt::kChainLength : vt::kBandGrain, vt::kBandGrain,
        first, kernel.band.getLowest(), kernel.tile[rows] + kernel.band.getHighest());
  }

  void printBody(const std::string &visible) {
    const std::string origin = Cut::originOf(Cut::Strip, 0);
    const std::string extent = Cut::extentOf(Cut::Strip, 0);
    if (kernel.columns != 0)
      out.line("const Range visible{};", visible);
    if (kernel.columns != 0 && kernel.columnsInStrip == 0)
      out.line("const int {} = visible.begin, {} = visible.end - visible.begin;", origin, extent);
    for (size_t next = 0; next < kernel.nests.size();) {
      if (next > 0 && !kernel.nests[next - 1].stripLoop)
        separate(next);
      const Operation *stripLoop = kernel.nests[next].stripLoop;
      if (!stripLoop) {
        printNest(next++);
        continue;
      }
      out.line("#pragma unroll 1");
      out.block(fmt::format("for (int {0} = visible.begin; {0} < visible.end; {0} += {1})", origin,
                            kernel.columnsInStrip),
                [&] {
                  out.line("const int {} = min({}, visible.end - {});", extent,
                           kernel.columnsInStrip, origin);
                  out.line("const bool is_first = {0} == visible.begin, is_last = {0} + {1} == "
                           "visible.end;",
                           origin, extent);
                  do {
                    printNest(next++);
                    separate(next);
                  } while (next < kernel.nests.size() && kernel.nests[next].stripLoop == stripLoop);
                });
    }
  }

  /// Prints the barrier that nest `next` needs before it. A GEMM ends with one of its own.
  void separate(size_t next) {
    if ((next == phases.size() || phases[next] != phases[next - 1]) &&
        !Gemm::of(kernel.nests[next - 1]))
      out.line("__syncthreads();");
  }

  const Task &kernel;
  SmallVector<int64_t> phases;
  function_ref<void(size_t)> printNest;
  Writer &out;
};

} // namespace

void printTile(const Task &kernel, ArrayRef<View> views, function_ref<void(size_t)> printNest,
               Writer &out) {
  TilePrinter(kernel, printNest, out).print(views);
}

} // namespace voltaic::cuda
