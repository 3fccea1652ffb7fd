#include "compiler/target/cuda/Elements.h"

#include "compiler/target/cuda/Card.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

std::string_view storedType(const Operand &operand) {
  return operand.view.buffer->isFloat ? "float" : "int";
}

std::string_view valueType(const Operand &operand) {
  return operand.isBool ? "bool" : storedType(operand);
}

} // namespace

std::string Elements::tensorOf(const Operand &operand) const {
  return fmt::format("t{}", llvm::find(views, operand.view) - views.begin());
}

std::string Elements::read(const Operand &operand, const Point &point,
                           ArrayRef<std::string> ids) const {
  std::string element = fmt::format("{}[{}]", tensorOf(operand), point.offsetOf(operand, ids));
  std::string inside = point.isInside(operand, ids);
  return inside.empty() ? element
                        : fmt::format("{} ? {} : {}()", inside, element, storedType(operand));
}

std::string Elements::readVector(const Operand &operand, const Point &point,
                                 ArrayRef<std::string> ids) const {
  std::string vector = fmt::format("{}.load4({})", tensorOf(operand), point.offsetOf(operand, ids));
  std::string inside = point.isInside(operand, ids);
  return inside.empty()
             ? vector
             : fmt::format("{} ? {} : Pack<{}, 4>()", inside, vector, storedType(operand));
}

std::string Elements::firstTerm(const Point &point) const {
  return stage.part ? fmt::format("max(0, {})", read(stage.bounds.front(), point)) : "0";
}

std::string Elements::endOfTerms(const Point &point) const {
  int64_t terms = stage.summed().size();
  if (stage.bounds.empty())
    return std::to_string(terms);
  int64_t units = stage.part ? terms : stage.sizes[stage.parallelLoops];
  return fmt::format("max(0, min({}, {})) * {}", read(stage.bounds.back(), point), units,
                     terms / units);
}

Expressions Elements::readAll(ArrayRef<Operand> operands, const Point &point, Expressions known) {
  known.resize(operands.size());
  for (auto [index, operand] : llvm::enumerate(operands))
    if (known[index].empty()) {
      out.line("const {} x{} = {};", valueType(operand), index, read(operand, point, known));
      known[index] = fmt::format("x{}", index);
    }
  return known;
}

Expressions Elements::run(Region &region, ArrayRef<std::string> arguments, const Point &point) {
  auto indexOf = [&](int64_t loop) { return point.indexOf(stage.firstLoop + loop); };
  return printRegion(region, arguments, indexOf, out);
}

Expressions Elements::term(const Point &point) {
  Expressions terms = readAll(stage.terms, point);
  return stage.term ? run(*stage.term, terms, point) : terms;
}

Expressions Elements::runBody(const Point &point, const std::string &reduced, Expressions inputs) {
  if (!stage.body)
    return {reduced.empty() ? "0" : reduced};
  inputs = readAll(stage.inputs, point, std::move(inputs));
  if (!reduced.empty())
    inputs.insert(inputs.begin(), reduced);
  return run(*stage.body, inputs, point);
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
  Expressions values = runBody(point, reduced, {});
  for (auto [result, value] : llvm::zip_equal(stage.results, values))
    write(result, point, value);
}

void Elements::finishPack(const Point &point, const std::string &reduced, int64_t width) {
  if (width == 1)
    return finish(point, reduced.empty() ? "" : reduced + "[0]");

  auto motion = [&](const Operand &operand) { return motionOf(operand, point.lastAxis()); };
  Expressions inputs(stage.inputs.size());
  for (auto [index, input] : llvm::enumerate(stage.inputs)) {
    if (motion(input) == Motion::Still) {
      out.line("const {} x{} = {};", valueType(input), index, read(input, point, inputs));
      inputs[index] = fmt::format("x{}", index);
    } else if (motion(input) == Motion::Contiguous) {
      out.line("const auto x{} = {};", index, readVector(input, point, inputs));
      inputs[index] =
          fmt::format(fmt::runtime(input.isBool ? "bool(x{}[lane])" : "x{}[lane]"), index);
    }
  }
  for (auto [index, result] : llvm::enumerate(stage.results))
    out.line("Pack<{}, 4> y{};", storedType(result), index);

  // All reads come before the first write, since a result may lie where an input does.
  Point atLane = point.atLane("lane");
  auto forEachLane = [&](function_ref<void()> fill) {
    out.line("#pragma unroll");
    out.block(fmt::format("for (int lane = 0; lane < {}; ++lane)", kVector), fill);
  };
  forEachLane([&] {
    Expressions values = runBody(atLane, reduced.empty() ? "" : reduced + "[lane]", inputs);
    for (auto [index, value] : llvm::enumerate(values))
      out.line("y{}[lane] = {};", index, value);
  });
  for (auto [index, result] : llvm::enumerate(stage.results)) {
    if (!result.isFlag && motion(result) == Motion::Contiguous)
      out.line("{}.store4({}, y{});", tensorOf(result), point.offsetOf(result), index);
    else
      forEachLane([&] { write(result, atLane, fmt::format("y{}[lane]", index)); });
  }
}

} // namespace voltaic::cuda
