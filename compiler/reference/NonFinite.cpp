#include "compiler/reference/NonFinite.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

#include <cmath>

namespace voltaic::reference {
namespace {

using Operands = llvm::ArrayRef<const Tensor *>;

/// An infinity that the program spells out is no fault, so any other origin comes before it.
constexpr int64_t kFirstDeliberateMark = int64_t{1} << 32;

bool isNonFinite(double value) { return !std::isfinite(value); }
bool isNan(double value) { return std::isnan(value); }

std::optional<size_t> findElement(const Tensor &tensor, bool (*matches)(double)) {
  const auto found = llvm::find_if(tensor.values, matches);
  return found == tensor.values.end() ? std::nullopt : std::optional(found - tensor.values.begin());
}

/// Marks each tensor that holds a NaN or an infinity with the number of its earliest origin.
class Tracer {
public:
  void markArgument(size_t position, Tensor &argument) {
    if (const auto element = findElement(argument, isNonFinite))
      argument.mark = add({.argument = position}, argument, *element);
  }

  void markResult(mlir::Operation *op, Operands operands, Tensor &result) {
    const std::optional<size_t> first = findElement(result, isNonFinite);
    if (!first)
      return;
    if (llvm::isa<vt::ConstantOp>(op)) {
      result.mark = add({op}, result, *first) + kFirstDeliberateMark;
      return;
    }
    const auto [inherited, made] = llvm::isa<vt::ElementwiseOp>(op)
                                       ? inspectElements(op, operands, result)
                                       : inspectTensors(operands, result);
    result.mark = inherited;
    if (!made || inherited < kFirstDeliberateMark)
      return;
    NonFiniteOrigin origin{op};
    if (llvm::isa<vt::ElementwiseOp>(op))
      for (const Tensor *operand : operands)
        origin.operands.push_back(operand->values[*made]);
    result.mark = add(std::move(origin), result, *made);
  }

  const NonFiniteOrigin &originOf(int64_t mark) const {
    return origins[mark % kFirstDeliberateMark];
  }

private:
  struct Finding {
    int64_t inherited = Tensor::kUnmarked;
    /// An element that is worse than those that it was computed from.
    std::optional<size_t> made;
  };

  static Finding inspectElements(mlir::Operation *op, Operands operands, const Tensor &result) {
    Finding finding;
    for (auto [index, value] : llvm::enumerate(result.values)) {
      if (std::isfinite(value))
        continue;
      const Operands sources = llvm::isa<vt::SelectOp>(op)
                                   ? operands.slice(operands[0]->values[index] != 0 ? 1 : 2, 1)
                                   : operands;
      bool isExplained = false;
      for (const Tensor *source : sources)
        if (isNonFinite(source->values[index])) {
          finding.inherited = std::min(finding.inherited, source->mark);
          isExplained |= isNan(source->values[index]) || !isNan(value);
        }
      if (!isExplained && !finding.made)
        finding.made = index;
    }
    return finding;
  }

  static Finding inspectTensors(Operands operands, const Tensor &result) {
    Finding finding;
    bool inheritsNan = false;
    for (const Tensor *operand : operands)
      if (findElement(*operand, isNonFinite)) {
        finding.inherited = std::min(finding.inherited, operand->mark);
        inheritsNan |= findElement(*operand, isNan).has_value();
      }
    if (finding.inherited == Tensor::kUnmarked)
      finding.made = findElement(result, isNonFinite);
    else if (!inheritsNan)
      finding.made = findElement(result, isNan);
    return finding;
  }

  int64_t add(NonFiniteOrigin origin, const Tensor &tensor, size_t element) {
    origin.value = tensor.values[element];
    llvm::append_range(origin.place,
                       mlir::delinearize(static_cast<int64_t>(element),
                                         mlir::computeSuffixProduct(tensor.type.getShape())));
    origins.push_back(std::move(origin));
    return std::ssize(origins) - 1;
  }

  std::vector<NonFiniteOrigin> origins;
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
  int64_t earliest = Tensor::kUnmarked;
  for (size_t position : watched)
    if (findElement((*results)[position], isNonFinite))
      earliest = std::min(earliest, (*results)[position].mark);
  if (earliest == Tensor::kUnmarked)
    return std::nullopt;
  return tracer.originOf(earliest);
}

} // namespace voltaic::reference
