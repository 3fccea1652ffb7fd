#include "compiler/target/cuda/Elements.h"

#include "compiler/target/cuda/GpuTarget.h"

using namespace mlir;

namespace voltaic::cuda {

std::string Elements::tensorOf(const Operand &operand) const {
  return fmt::format("t{}", llvm::find(views, operand.view) - views.begin());
}

std::string Elements::read(const Operand &operand, const Point &point, ArrayRef<std::string> ids,
                           bool asVector) const {
  std::string value = fmt::format(fmt::runtime(asVector ? "{}.load4({})" : "{}[{}]"),
                                  tensorOf(operand), point.offsetOf(operand, ids));
  std::string zero = fmt::format(fmt::runtime(asVector ? "Pack<{}, 4>()" : "{}()"),
                                 namesOf(operand.type()).stored);
  std::string inside = point.isInside(operand, ids);
  return inside.empty() ? value : fmt::format("{} ? {} : {}", inside, value, zero);
}

std::string Elements::readFirstInside(ArrayRef<const Operand *> pieces, const Point &point,
                                      bool asVector) const {
  std::string value = read(*pieces.back(), point, {}, asVector);
  for (const Operand *piece : llvm::reverse(pieces.drop_back())) {
    Operand unchecked = *piece;
    for (ComputedAxis &axis : unchecked.computed)
      axis.mayBeOutOfBounds = false;
    value = fmt::format("{} ? {} : {}", point.isInside(*piece),
                        read(unchecked, point, {}, asVector), value);
  }
  return value;
}

std::string Elements::inPiece(const std::string &term) const {
  const SmallVector<int64_t, 8> sizes = nest.sizesAbove(Cut::Piece);
  std::string distance = term;
  for (const Cut &cut : nest.cuts)
    if (cut.loop >= nest.parallelLoops)
      distance += fmt::format(" - {} * {}", Cut::originOf(cut.level, cut.number),
                              llvm::product_of(ArrayRef(sizes).drop_front(cut.loop + 1)));
  return distance;
}

std::string Elements::firstTerm(const Point &point) const {
  if (!nest.part && !nest.openChain)
    return "0";
  std::string begin = nest.part ? fmt::format("max(0, {})", read(nest.bounds.front(), point)) : "0";
  if (nest.cuts.empty())
    return begin;
  return fmt::format(fmt::runtime(nest.openChain ? "start_of_chain({})" : "max(0, {})"),
                     inPiece(begin));
}

std::string Elements::endOfTerms(const Point &point) const {
  int64_t terms = nest.summed().size();
  if (nest.bounds.empty())
    return endOf(nest, nest.summed());
  int64_t units = nest.part ? terms : nest.sizes[nest.parallelLoops];
  std::string bound = read(nest.bounds.back(), point);
  if (nest.part && !nest.cuts.empty())
    bound = inPiece(fmt::format("max({}, 0)", bound));
  for (const Cut &cut : nest.cuts)
    if (!nest.part && cut.loop == nest.parallelLoops)
      bound = fmt::format("max({}, 0) - {}", bound, Cut::originOf(cut.level, cut.number));
  return fmt::format("max(0, min({}, {})) * {}", bound, units, terms / units);
}

Expressions Elements::readAll(ArrayRef<Operand> operands, const Point &point, Expressions known) {
  known.resize(operands.size());
  for (auto [index, operand] : llvm::enumerate(operands))
    if (known[index].empty()) {
      out.line("const {} x{} = {};", namesOf(operand.type()).value, index,
               read(operand, point, known));
      known[index] = fmt::format("x{}", index);
    }
  return known;
}

Expressions Elements::run(Region &region, ArrayRef<std::string> arguments, const Point &point) {
  auto indexOf = [&](int64_t loop) { return point.positionOf(nest.firstLoop + loop); };
  return printRegion(region, arguments, indexOf, out);
}

Expressions Elements::runPrologue(const Point &point) {
  Expressions terms = readAll(nest.terms, point);
  return nest.prologue ? run(*nest.prologue, terms, point) : terms;
}

Expressions Elements::runEpilogue(const Point &point, const std::string &reduced,
                                  Expressions inputs) {
  if (!nest.epilogue)
    return {reduced.empty() ? "0" : reduced};
  inputs = readAll(nest.inputs, point, std::move(inputs));
  if (!reduced.empty())
    inputs.insert(inputs.begin(), reduced);
  return run(*nest.epilogue, inputs, point);
}

void Elements::write(const Operand &result, const Point &point, const std::string &value) {
  std::string element = fmt::format("{}[{}]", tensorOf(result), point.offsetOf(result));
  // Threads that raise a flag all store the same, so they need no atomic.
  if (result.isFlag)
    out.line("if ({}) {} = 1;", value, element);
  else
    out.line("{} = {};", element, value);
}

void Elements::finish(const Point &point, const std::string &reduced) {
  Expressions values = runEpilogue(point, reduced, {});
  for (auto [result, value] : llvm::zip_equal(nest.results, values))
    write(result, point, value);
}

void Elements::finishPack(const Point &point, const std::string &reduced, int64_t width) {
  if (width == 1)
    return finish(point, reduced.empty() ? "" : reduced + "[0]");
  computeVector(point, reduced);
  storeVector(point);
}

std::string Elements::producePack(const Point &point, int64_t width, size_t result,
                                  bool storesOthers) {
  if (width > 1) {
    computeVector(point, "");
    if (storesOthers)
      storeVector(point);
    return fmt::format("y{}", result);
  }
  Expressions values = runEpilogue(point, "", {});
  for (auto [other, value] : llvm::zip_equal(nest.results, values))
    if (storesOthers && !other.blocks)
      write(other, point, value);
  return fmt::format("Pack<float, 1>{{{{{}}}}}", values[result]);
}

void Elements::forEachLane(function_ref<void()> fill) {
  out.line("#pragma unroll");
  out.block(fmt::format("for (int lane = 0; lane < {}; ++lane)", kVector), fill);
}

void Elements::computeVector(const Point &point, const std::string &reduced) {
  auto patternOf = [&](const Operand &operand) {
    return accessPatternOf(operand, point.lastAxis());
  };
  Expressions inputs(nest.inputs.size());
  for (auto [index, input] : llvm::enumerate(nest.inputs)) {
    if (patternOf(input) == AccessPattern::Broadcast) {
      out.line("const {} x{} = {};", namesOf(input.type()).value, index,
               read(input, point, inputs));
      inputs[index] = fmt::format("x{}", index);
    } else if (patternOf(input) == AccessPattern::Aligned) {
      out.line("const auto x{} = {};", index, read(input, point, inputs, /*asVector=*/true));
      inputs[index] = fmt::format(
          fmt::runtime(input.type() == vt::DType::Bool ? "bool(x{}[lane])" : "x{}[lane]"), index);
    }
  }
  for (auto [index, result] : llvm::enumerate(nest.results))
    out.line("Pack<{}, 4> y{};", namesOf(result.type()).stored, index);

  // All reads come before the first write, since a result may lie where an input does.
  Point atLane = point.atLane("lane");
  forEachLane([&] {
    Expressions values = runEpilogue(atLane, reduced.empty() ? "" : reduced + "[lane]", inputs);
    for (auto [index, value] : llvm::enumerate(values))
      out.line("y{}[lane] = {};", index, value);
  });
}

void Elements::storeVector(const Point &point) {
  Point atLane = point.atLane("lane");
  for (auto [index, result] : llvm::enumerate(nest.results)) {
    if (result.blocks)
      continue;
    if (!result.isFlag && accessPatternOf(result, point.lastAxis()) == AccessPattern::Aligned)
      out.line("{}.store4({}, y{});", tensorOf(result), point.offsetOf(result), index);
    else
      forEachLane([&] { write(result, atLane, fmt::format("y{}[lane]", index)); });
  }
}

} // namespace voltaic::cuda
