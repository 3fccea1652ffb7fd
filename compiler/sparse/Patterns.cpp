#include "compiler/sparse/Patterns.h"

#include "compiler/schedule/Sparse.h"
#include "runtime/support/Counted.h"

#include <cmath>

namespace voltaic::sparse {
namespace {

using rt::counted;
using schedule::kBlockOutputs;

constexpr int64_t kQuartet = 4;
/// With fewer, as of colours or classes, each matters too much and the layer is cheap anyway.
constexpr int64_t kFewestWorthPruning = 16;

/// The matrix is cut into rectangles. In each, the terms fall into units that compete.
struct Contest {
  Contest(const Matrix &matrix, Pruning pruning) {
    if (pruning.pattern == Pattern::TwoOfFour) {
      terms = units = kQuartet;
    } else {
      bool isBlock = pruning.pattern == Pattern::Block;
      outputs = isBlock ? kBlockOutputs : matrix.outputs;
      terms = matrix.terms();
      units = isBlock ? terms : matrix.channels;
    }
    losers = std::llround(pruning.sparsity * static_cast<double>(units));
  }

  int64_t outputs = 1;
  int64_t terms;
  /// A term belongs to the unit `term % units`.
  int64_t units;
  int64_t losers;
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
  Contest contest(matrix, pruning);
  std::string units = pruning.pattern == Pattern::Channel
                          ? channels
                          : counted(contest.units, "term") + " for each output";
  std::string widen = "widen the layer";
  if (matrix.outputs < kFewestWorthPruning)
    return Misfit{fmt::format("has {}, and the pattern needs {}", counted(matrix.outputs, "output"),
                              kFewestWorthPruning),
                  widen};
  if (contest.units < kFewestWorthPruning)
    return Misfit{fmt::format("has {}, and the pattern needs {}", units, kFewestWorthPruning),
                  widen};
  if (contest.losers == 0)
    return Misfit{fmt::format("has {}, and would lose none", units), "raise `--sparsity`"};
  if (contest.losers == contest.units)
    return Misfit{fmt::format("has {}, and would lose them all", units), "lower `--sparsity`"};
  return std::nullopt;
}

std::vector<uint32_t> chooseMask(const Matrix &matrix, llvm::ArrayRef<float> values,
                                 Pruning pruning) {
  Contest contest(matrix, pruning);
  std::vector<uint32_t> mask(values.size());
  std::vector<std::pair<double, int64_t>> ranking(contest.units);
  std::vector<bool> stays(contest.units);
  for (int64_t top = 0; top < matrix.outputs; top += contest.outputs)
    for (int64_t left = 0; left < matrix.terms(); left += contest.terms) {
      auto forEach = [&](auto visit) {
        for (int64_t output : llvm::seq(top, std::min(top + contest.outputs, matrix.outputs)))
          for (int64_t term : llvm::seq(contest.terms))
            visit(term % contest.units, matrix.places[output * matrix.terms() + left + term]);
      };
      for (int64_t unit : llvm::seq(contest.units))
        ranking[unit] = {0, unit};
      forEach([&](int64_t unit, int32_t place) {
        ranking[unit].first += static_cast<double>(values[place]) * values[place];
      });
      llvm::sort(ranking);
      for (int64_t rank : llvm::seq(contest.units))
        stays[ranking[rank].second] = rank >= contest.losers;
      forEach([&](int64_t unit, int32_t place) { mask[place] = stays[unit]; });
    }
  return mask;
}

} // namespace voltaic::sparse
