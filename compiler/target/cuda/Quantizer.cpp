// The peaks of a tensor's two directions need a square of 256 by 256 floats, which is more than a
// multiprocessor holds. So each result in blocks has a *pass* of its own, whose blocks compute the
// map for themselves. The passes go through the squares together, and so DRAM is read only once.
// The last pass also stores the other results.
#include "compiler/target/cuda/Quantizer.h"

#include "compiler/target/cuda/Blocks.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

/// The lines that one block quantizes, and the blocks that share a square.
constexpr int64_t kQuantizedLines = 16;
constexpr int64_t kBlocksInSquare = vt::kChainLength / kQuantizedLines;
/// A line in shared memory has a gap after each run, and another at its end.
constexpr int64_t kPaddedLineFloats = int64_t{16} * 17 + kWarp / kQuantizedLines;

struct QuantizerPass {
  QuantizerPass(const Nest &nest, size_t result) : result(result) {
    ArrayRef<int64_t> termLoops = nest.results[result].blocks->termLoops;
    lines = nest.axisOf(0, nest.parallelLoops,
                        [&](int64_t loop) { return !llvm::is_contained(termLoops, loop); });
    for (int64_t loop : termLoops)
      if (nest.sizes[loop] > 1) {
        terms.loops.push_back(loop);
        terms.sizes.push_back(nest.sizes[loop]);
      }
    terms.grains = terms.sizes;
    if (nest.inputs.empty())
      return;
    const Operand &largest = *std::ranges::max_element(
        nest.inputs, {}, [&](const Operand &input) { return nest.touchedBytes(input); });
    isAlongTerms = densityAlong(largest, terms) >= densityAlong(largest, lines);
    if (countOps(nest.epilogue) <= kMaxOpsInVectorEpilogue &&
        accessPatternOf(largest, isAlongTerms ? terms : lines) == AccessPattern::Aligned)
      width = kVector;
  }

  int64_t chains() const { return divideCeilSigned(terms.size(), vt::kChainLength); }
  int64_t squaresAlongLines() const { return divideCeilSigned(lines.size(), vt::kChainLength); }
  int64_t squares() const { return chains() * squaresAlongLines(); }

  size_t result;
  Axis lines, terms;
  /// Whether neighbours in the map's input are terms, and how many of them a thread takes at once.
  bool isAlongTerms = true;
  int64_t width = 1;
};

SmallVector<QuantizerPass, 2> passesOf(const Nest &nest) {
  SmallVector<QuantizerPass, 2> passes;
  for (auto [index, result] : llvm::enumerate(nest.results))
    if (result.blocks)
      passes.emplace_back(nest, index);
  return passes;
}

/// A thread has 16 elements. It loads them all at once unless their code would be long.
int64_t unrollOf(const Nest &nest, const QuantizerPass &pass) {
  constexpr int64_t kOpsInFlight = 384;
  constexpr int64_t kFloatsInFlight = 32;
  int64_t elements = std::min(kOpsInFlight / countOps(nest.epilogue),
                              kFloatsInFlight / std::max<int64_t>(std::ssize(nest.inputs) / 2, 1));
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(
      std::max<int64_t>(std::min<int64_t>(elements, 16) / pass.width, 1)));
}

void printPass(const Nest &nest, const QuantizerPass &pass, bool isLast, Elements &elements,
               Writer &out) {
  const Operand &result = nest.results[pass.result];
  // Either way, the squares are taken in the order in which they lie in memory.
  const int64_t inner = pass.isAlongTerms ? pass.chains() : pass.squaresAlongLines();
  out.line("const int chain = {}(square, {});", pass.isAlongTerms ? "rem" : "quot", inner);
  out.line("const int first_line = {}(square, {}) * kChain + line_in_square;",
           pass.isAlongTerms ? "quot" : "rem", inner);
  out.line("if (square >= {} || first_line >= {}) return;", pass.squares(), pass.lines.size());

  const Coordinate line{pass.lines, "line"};
  const Coordinate term{pass.terms, "term"};
  out.lambda("block_of", "int line",
             [&] { out.line("return {};", firstBlockOf(nest, result, {nest, {line}})); });
  out.lambda("produce", "int line, int term", [&] {
    const Point at = pass.isAlongTerms ? Point(nest, {line, term}) : Point(nest, {term, line});
    out.line("return {};", elements.producePack(at, pass.width, pass.result, isLast));
  });
  out.line("quantize<{}, {}, {}, {}, {}, {}, {}, {}>(first_line, chain, {}, block_of, produce);",
           kBlockThreads, kQuantizedLines, pass.lines.size(), pass.terms.size(),
           result.blocks->isNarrow, pass.isAlongTerms, pass.width, unrollOf(nest, pass),
           printBlocks(result, elements));
}

} // namespace

void planQuantizer(const Nest &nest, const GpuTarget &gpu, Grid &grid) {
  // These are what an element takes in the disassembly, beside the map's own.
  constexpr int64_t kInstructions = 16;
  const SmallVector<QuantizerPass, 2> passes = passesOf(nest);
  int64_t squares = 0;
  for (const QuantizerPass &pass : passes)
    squares = std::max(squares, pass.squares());
  grid.blocks = squares * std::ssize(passes) * kBlocksInSquare;
  grid.scratchBytes = kQuantizedLines * kPaddedLineFloats * vt::kAccumulatorBytes;

  double bytes = 0;
  nest.forEachOperand([&](const Operand &operand, bool writes) {
    bytes += double(nest.touchedBytes(operand) * (writes ? 1 : std::ssize(passes)));
  });
  const int64_t instructions = divideCeilSigned(grid.blocks, gpu.multiprocessors) *
                               kQuantizedLines * vt::kChainLength *
                               (kInstructions + countOps(nest.epilogue));
  grid.cycles = std::max(double(instructions) / kLanesInCycle, cacheCycles(bytes, gpu));
}

void printQuantizer(const Nest &nest, const std::string &block, Elements &elements, Writer &out) {
  const SmallVector<QuantizerPass, 2> passes = passesOf(nest);
  out.line("const int square = quot({}, {});", block, kBlocksInSquare * passes.size());
  out.line("const int line_in_square = rem({}, {}) * {};", block, kBlocksInSquare, kQuantizedLines);
  for (auto [number, pass] : llvm::enumerate(passes))
    out.block(fmt::format("if (rem(quot({}, {}), {}) == {})", block, kBlocksInSquare, passes.size(),
                          number),
              [&] { printPass(nest, pass, number + 1 == passes.size(), elements, out); });
}

} // namespace voltaic::cuda
