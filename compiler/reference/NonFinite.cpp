// Each NaN and infinity carries the number of its origin in the spare bits of the double that holds
// it. So views, lookups and scans, which only move doubles, pass the origin on by themselves.
#include "compiler/reference/NonFinite.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <cmath>

namespace voltaic::reference {
namespace {

using Operands = llvm::ArrayRef<const Tensor *>;
using Mark = uint64_t;

/// An infinity that the program spells out is no fault, so any other origin comes before it.
constexpr Mark kDeliberate = Mark{1} << 49;
constexpr Mark kUnmarked = 2 * kDeliberate - 1;

bool isNonFinite(double value) { return !std::isfinite(static_cast<float>(value)); }

Mark markOf(double value) { return std::bit_cast<uint64_t>(value) & kUnmarked; }

/// Stores `mark` in a NaN or an infinity. The latter becomes a double too large for a float.
double marked(double value, Mark mark) {
  const double carrier = std::isnan(value) ? NAN : std::copysign(0x1p200, value);
  return std::bit_cast<double>(std::bit_cast<uint64_t>(carrier) | mark);
}

/// The NaNs and infinities among what one element was computed from.
struct Sources {
  Mark earliest = kUnmarked;
  bool hasNan = false;

  void add(double value) {
    if (!isNonFinite(value))
      return;
    earliest = std::min(earliest, markOf(value));
    hasNan |= std::isnan(value);
  }

  /// Whether `result` inherits its origin. A NaN that comes of deliberate infinities, as in a row
  /// that is all masked, is a new origin.
  bool explain(double result) const {
    return earliest < kDeliberate || (earliest != kUnmarked && (hasNan || !std::isnan(result)));
  }
};

class Tracer {
public:
  void markArgument(size_t position, Tensor &argument) {
    for (auto [element, value] : llvm::enumerate(argument.values))
      if (isNonFinite(value))
        value = marked(value, add({nullptr, position, element, static_cast<float>(value), {}}));
  }

  void markResult(mlir::Operation *op, Operands operands, Tensor &result) {
    const bool isElementwise = llvm::isa<vt::ElementwiseOp>(op);
    const bool computes =
        isElementwise ||
        llvm::isa<vt::ConstantOp, vt::ReduceOp, vt::ContractOp, vt::ScatterAddOp>(op);
    if (!computes || llvm::none_of(result.values, isNonFinite))
      return;
    const std::vector<TermOffsets> offsets = termOffsetsOf(op, operands);
    Sources updates;
    if (llvm::isa<vt::ScatterAddOp>(op))
      for (const double update : operands.front()->values)
        updates.add(update);

    for (auto [element, value] : llvm::enumerate(result.values)) {
      if (!isNonFinite(value))
        continue;
      Event event{op, 0, element, static_cast<float>(value), {}};
      Sources sources = updates;
      for (auto [at, operand] : llvm::zip(offsets, operands))
        for (const int64_t term : at.terms)
          sources.add(operand->values[at.results[element] + term]);
      if (llvm::isa<vt::SelectOp>(op))
        sources.add(operands[operands[0]->values[element] != 0 ? 1 : 2]->values[element]);
      else if (isElementwise)
        for (auto [operand, shown] : llvm::zip(operands, event.operands)) {
          sources.add(operand->values[element]);
          shown = static_cast<float>(operand->values[element]);
        }
      value = marked(value, sources.explain(value)
                                ? sources.earliest
                                : add(event) + (llvm::isa<vt::ConstantOp>(op) ? kDeliberate : 0));
    }
  }

  NonFiniteOrigin originOf(Mark mark, mlir::func::FuncOp function) const {
    const Event &event = events[mark % kDeliberate];
    const mlir::Value tensor =
        event.op ? mlir::Value(event.op->getResult(0)) : function.getArgument(event.argument);
    NonFiniteOrigin origin{event.op, event.argument, event.value};
    llvm::append_range(origin.place, mlir::delinearize(static_cast<int64_t>(event.element),
                                                       mlir::computeStrides(vt::shapeOf(tensor))));
    if (llvm::isa_and_present<vt::ElementwiseOp>(event.op))
      llvm::append_range(origin.operands,
                         llvm::ArrayRef(event.operands).take_front(event.op->getNumOperands()));
    return origin;
  }

private:
  /// A `NonFiniteOrigin` in few bytes, as there may be one for each element of a tensor.
  struct Event {
    mlir::Operation *op;
    size_t argument;
    size_t element;
    float value;
    std::array<float, 3> operands;
  };

  Mark add(const Event &event) {
    events.push_back(event);
    return events.size() - 1;
  }

  std::vector<Event> events;
};

} // namespace

llvm::Expected<std::optional<NonFiniteOrigin>> traceNonFinite(mlir::func::FuncOp function,
                                                              std::vector<Tensor> arguments,
                                                              llvm::ArrayRef<size_t> watched) {
  Tracer tracer;
  for (auto [position, argument] : llvm::enumerate(arguments))
    tracer.markArgument(position, argument);
  auto results = run(function, arguments, Precision::Single,
                     [&](mlir::Operation *op, Operands operands, Tensor &result) {
                       tracer.markResult(op, operands, result);
                     });
  if (!results)
    return results.takeError();
  Sources sources;
  for (const size_t position : watched)
    for (const double value : (*results)[position].values)
      sources.add(value);
  if (sources.earliest == kUnmarked)
    return std::nullopt;
  return tracer.originOf(sources.earliest, function);
}

} // namespace voltaic::reference
