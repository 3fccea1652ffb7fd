#include "compiler/target/cuda/PrintMma.h"

#include "compiler/target/cuda/Blocks.h"
#include "compiler/target/cuda/Grid.h"

namespace voltaic::cuda {
namespace {

/// A block has few threads, so each must have several loads of the epilogue in flight.
int64_t epilogueUnrollOf(const Nest &nest, int64_t width) {
  constexpr int64_t kOpsInTrip = 384;
  constexpr int64_t kElementsInTrip = 32;
  const int64_t elements =
      std::min(kOpsInTrip / std::max<int64_t>(countOps(nest.epilogue), 1),
               kElementsInTrip / std::max<int64_t>(std::ssize(nest.inputs) / 2, 1));
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(elements / width, 1)));
}

void printCorner(const MmaPlan &plan, const std::string &block, Writer &out) {
  out.line("const int batch = quot({}, {});", block, plan.down * plan.across);
  out.line("const Corner corner = corner_of<Shape, {}, {}, {}>(rem({}, {}));", plan.down,
           plan.across, plan.band, block, plan.down * plan.across);
}

} // namespace

void printMma(const Nest &nest, const MmaPlan &plan, const std::string &block, Elements &elements,
              Writer &out) {
  const Int8Gemm gemm(nest);
  const MmaTile &tile = plan.tile;
  out.line("using Shape = MmaTile<{}, {}, {}, {}, {}, {}>; // {} x {}", tile.warpRows,
           tile.warpColumns, tile.warpsDown, tile.warpsAcross, tile.depth, tile.stages, tile.rows(),
           tile.columns());
  printCorner(plan, block, out);

  const Coordinate batch{gemm.batch, "batch"};
  auto defineFactor = [&](std::string_view name, const Int8Gemm::Factor &factor) {
    out.lambda(fmt::format("{}_block_of", name), "int line", [&] {
      out.line("return {};",
               firstBlockOf(nest, *factor.operand, {nest, {batch, {factor.lines, "line"}}}));
    });
    out.line("const auto {0} = int8_factor<{1}>({2}, {0}_block_of);", name, factor.lines.size(),
             printBlocks(*factor.operand, elements));
  };
  defineFactor("left", gemm.left);
  defineFactor("right", gemm.right);

  const Point own(nest, {batch, {gemm.left.lines, "row"}, {gemm.right.lines, "column"}});
  const int64_t width = widthAlong(nest, gemm.right.lines);
  out.lambda("finish", fmt::format("int row, int column, Pack<float, {}> total", width),
             [&] { elements.finishPack(own, "total", width); });
  out.lambda("start", "int row, int column", [&] {
    out.line("return {};", nest.start ? elements.read(*nest.start, own) : "0.0f");
  });

  out.line("const int begin = {}{};", elements.firstTerm(own),
           nest.isSplitK ? fmt::format(" + {} * kChain", own.indexOf(0)) : "");
  out.line("const int end = {};",
           nest.isSplitK ? fmt::format("min({}, begin + kChain)", elements.endOfTerms(own))
                         : elements.endOfTerms(own));
  out.line("contract_int8<Shape, {}, {}, {}, {}>(corner, {{begin, end}}, start, left, right, "
           "finish);",
           nest.summed().size(), width, epilogueUnrollOf(nest, width),
           nest.start ? "kStartsTotal" : "kFromZero");
}

} // namespace voltaic::cuda
