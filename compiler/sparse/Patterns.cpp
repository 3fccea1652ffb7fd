#include "compiler/sparse/Patterns.h"

#include "compiler/ir/PlanOps.h"
#include "runtime/support/Counted.h"

#include <cmath>

namespace voltaic::sparse {
namespace {

using rt::counted;
using vt::kBlockOutputs;

constexpr int64_t kQuartet = 4;
/// A layer with fewer channels, such as colours or classes, is cheap and needs every one of them.
constexpr int64_t kMinWorthPruning = 16;

/// The matrix is cut into scopes of `outputs` by `terms`. Within a scope, the units of the pattern
/// are ranked by magnitude, and the `pruned` smallest are removed.
struct Scope {
  Scope(const Matrix &matrix, Pruning pruning) {
    if (pruning.pattern == Pattern::TwoOfFour) {
      terms = units = kQuartet;
    } else {
      bool isBlock = pruning.pattern == Pattern::Block;
      outputs = isBlock ? kBlockOutputs : matrix.outputs;
      terms = matrix.terms();
      units = isBlock ? terms : matrix.channels;
    }
    pruned = std::llround(pruning.sparsity * static_cast<double>(units));
  }

  int64_t outputs = 1;
  int64_t terms;
  /// A term belongs to the unit `term % units`.
  int64_t units;
  int64_t pruned;
};

} // namespace

std::optional<Misfit> findMisfit(const Matrix &matrix, Pruning pruning) {
  if (matrix.isLookedUp)
    return Misfit{"is also an embedding's table", "give the layer a weight of its own"};
  std::string channels = counted(matrix.channels, "input channel");
  if (pruning.pattern == Pattern::TwoOfFour) {
    if (matrix.channels % kQuartet == 0)
      return std::nullopt;
    return Misfit{fmt::format("has {}, which is no multiple of {}", channels, kQuartet),
                  fmt::format("give it {}", llvm::alignTo(matrix.channels, kQuartet))};
  }
  Scope scope(matrix, pruning);
  std::string units = pruning.pattern == Pattern::Channel
                          ? channels
                          : counted(scope.units, "term") + " for each output";
  std::string widen = "widen the layer";
  if (matrix.outputs < kMinWorthPruning)
    return Misfit{fmt::format("has {}, and the pattern needs {}", counted(matrix.outputs, "output"),
                              kMinWorthPruning),
                  widen};
  if (scope.units < kMinWorthPruning)
    return Misfit{fmt::format("has {}, and the pattern needs {}", units, kMinWorthPruning), widen};
  if (scope.pruned == 0)
    return Misfit{fmt::format("has {}, and would lose none", units), "raise `--sparsity`"};
  if (scope.pruned == scope.units)
    return Misfit{fmt::format("has {}, and would lose them all", units), "lower `--sparsity`"};
  return std::nullopt;
}

std::vector<uint32_t> chooseMask(const Matrix &matrix, llvm::ArrayRef<float> values,
                                 Pruning pruning) {
  Scope scope(matrix, pruning);
  std::vector<uint32_t> mask(values.size());
  std::vector<std::pair<double, int64_t>> ranking(scope.units);
  std::vector<bool> stays(scope.units);
  for (int64_t top = 0; top < matrix.outputs; top += scope.outputs)
    for (int64_t left = 0; left < matrix.terms(); left += scope.terms) {
      auto forEach = [&](auto visit) {
        for (int64_t output : llvm::seq(top, std::min(top + scope.outputs, matrix.outputs)))
          for (int64_t term : llvm::seq(scope.terms))
            visit(term % scope.units, matrix.places[output * matrix.terms() + left + term]);
      };
      for (int64_t unit : llvm::seq(scope.units))
        ranking[unit] = {0, unit};
      forEach([&](int64_t unit, int32_t place) {
        ranking[unit].first += static_cast<double>(values[place]) * values[place];
      });
      llvm::sort(ranking);
      for (int64_t rank : llvm::seq(scope.units))
        stays[ranking[rank].second] = rank >= scope.pruned;
      forEach([&](int64_t unit, int32_t place) { mask[place] = stays[unit]; });
    }
  return mask;
}

} // namespace voltaic::sparse
