#include "compiler/target/cuda/Tables.h"

using namespace mlir;
using llvm::divideCeilSigned;

namespace voltaic::cuda {
namespace {

/// The element that lies `distance` beyond where `point` is in `operand`. It can be assigned to.
std::string elementBeyond(const Elements &elements, const Nest &nest, Operand operand,
                          const Point &point, const std::string &distance) {
  operand.computed.push_back(
      {getAffineSymbolExpr(0, nest.location.getContext()), 0, 1, 0, false, false});
  return elements.read(operand, point, distance);
}

/// The group whose epilogue the nest runs, which knows the shapes that a nest does not keep.
vt::GroupOp groupBehind(const Nest &nest) { return nest.epilogue->getParentOfType<vt::GroupOp>(); }

int64_t elementsInRow(const Nest &put) {
  return llvm::product_of(vt::shapeOf(groupBehind(put).getResult(0)).drop_front());
}

void printSortPass(const Nest &nest, Elements &elements, Writer &out) {
  const int64_t blockLoop = nest.parallelLoops - 1;
  const int64_t blocks = nest.sizes[blockLoop], digits = nest.sizes.back();
  const int64_t count = vt::shapeOf(groupBehind(nest).getInputs().front()).back();
  const Point point(nest, {{nest.points(), "int(blockIdx.x)"}});
  auto at = [&](const Operand &operand, const std::string &distance) {
    return elementBeyond(elements, nest, operand, point, distance);
  };
  out.line("const int block = {};", point.indexOf(blockLoop));
  out.line("const Range keys{{block * {0}, min(block * {0} + {0}, {1})}};",
           divideCeilSigned(count, blocks), count);
  out.lambda("digit_of", "int from", [&] {
    out.line("const int key = {};", at(nest.inputs.front(), "from"));
    auto noIndex = [](int64_t) { return std::string(); };
    out.line("return {};", printRegion(*nest.epilogue, {"key"}, noIndex, out).front());
  });
  const std::string counter = fmt::format("(other * {} + digit)", digits);
  if (nest.kind == GroupKind::CountDigits) {
    out.lambda("finish", "int digit, int total", [&] {
      out.line("const int other = block;");
      out.line("{} = total;", at(nest.results.front(), counter));
    });
    return out.line("count_digits<{}>(keys, digit_of, finish);", digits);
  }

  out.lambda("count_of", "int other, int digit",
             [&] { out.line("return {};", blocks > 1 ? at(nest.inputs.back(), counter) : "0"); });
  const bool hasPlaces = nest.inputs.size() > (blocks > 1 ? 2 : 1);
  out.lambda("move", "int from, int to", [&] {
    // A card that miscounts must give a wrong answer, and not write outside the list.
    out.line("if (!below(to, {})) return;", count);
    out.line("{} = {};", at(nest.results[0], "to"), at(nest.inputs[0], "from"));
    out.line("{} = {};", at(nest.results[1], "to"),
             hasPlaces ? at(nest.inputs[1], "from") : "from");
  });
  out.line("sort_by_digit<{}, {}>(block, keys, digit_of, count_of, move);", digits, blocks);
}

void printPut(const Nest &nest, const Grid &grid, Elements &elements, Writer &out) {
  enum : size_t { kTable, kIds, kRows };
  const int64_t width = elementsInRow(nest);
  auto at = [&](const Operand &operand, const std::string &distance) {
    return elementBeyond(elements, nest, operand, Point(nest, {}), distance);
  };
  out.line("const int element = blockIdx.x * {} + threadIdx.x;", grid.threads);
  out.line("if (element >= {}) return;", nest.points().size() * width);
  out.line("const int id = {};", at(nest.inputs[kIds], fmt::format("quot(element, {})", width)));
  out.line("if (below(id, {})) {} = {};", vt::shapeOf(groupBehind(nest).getResult(0)).front(),
           at(nest.results.front(), fmt::format("(id * {0} + rem(element, {0}))", width)),
           at(nest.inputs[kRows], "element"));
}

/// Few blocks loop over all the points, so that a skipped sweep costs the same at any size.
void printSweep(const Nest &nest, const Grid &grid, Elements &elements, Writer &out) {
  const int64_t width = widthAlong(nest, nest.points());
  out.line("if ({} == 0) return;", elements.read(nest.bounds.front(), Point(nest, {})));
  out.block(fmt::format("for (unsigned next = (blockIdx.x * {} + threadIdx.x) * {}; next < {}; "
                        "next += {})",
                        grid.threads, width, nest.points().size(),
                        grid.blocks * grid.threads * width),
            [&] {
              out.line("const int point = next;");
              elements.finishPack({nest, {{nest.points(), "point"}}}, "", width);
            });
}

} // namespace

bool isTableKernel(const Nest &nest) {
  return vt::addressesLists(nest.kind) || (nest.kind == GroupKind::Map && !nest.bounds.empty());
}

void planTableKernel(const Nest &nest, const GpuTarget &gpu, Grid &grid) {
  const int64_t points = nest.points().size();
  if (nest.kind == GroupKind::Put) {
    grid.blocks = divideCeilSigned(points * elementsInRow(nest), grid.threads);
  } else if (nest.kind == GroupKind::Map) {
    grid.blocks = std::min(divideCeilSigned(points, grid.threads), 2 * gpu.multiprocessors);
  } else {
    // There are counters for each warp, two more for each digit, and a sum for each thread.
    grid.blocks = points;
    grid.scratchBytes = schema::sizeOf(vt::DType::I32) *
                        ((grid.threads / kWarp + 2) * nest.sizes.back() + grid.threads);
  }
}

void printTableKernel(const Nest &nest, const Grid &grid, Elements &elements, Writer &out) {
  if (nest.kind == GroupKind::Put)
    printPut(nest, grid, elements, out);
  else if (nest.kind == GroupKind::Map)
    printSweep(nest, grid, elements, out);
  else
    printSortPass(nest, elements, out);
}

void printSegmentSum(const Nest &nest, const Scatter &scatter, Elements &elements, Writer &out) {
  const vt::SegmentLists lists(groupBehind(nest));
  const Point point(nest, {{scatter.keys, "key"}});
  auto defineList = [&](std::string_view name, size_t term) {
    out.lambda(name, "int term", [&] {
      out.line("return {};", elementBeyond(elements, nest, nest.terms[term], point, "term"));
    });
  };
  defineList("segment_of", lists.segments);
  defineList("source_of", lists.sources);
  defineList("place_of", lists.places);
  out.line("const int entry = {};", point.indexOf(nest.entryLoop));
  out.lambda("belongs", "int term", [&] {
    out.line("return segment_of(term) == {};", lists.hasHeads ? "int(term == entry)" : "entry");
  });
  out.line("segment_sum<{}, {}>({}, column < {}, Range{{{}, {}}}, start, belongs, source_of, "
           "place_of, update_of, finish);",
           scatter.width, lists.length,
           lists.hasHeads ? "entry"
                          : fmt::format("lower_bound({}, entry, segment_of)", lists.length),
           scatter.columns.size(), elements.firstTerm(point), elements.endOfTerms(point));
}

} // namespace voltaic::cuda
