// Groups runs by their settings.
#include "compiler/driver/history/Compare.h"
#include "compiler/driver/support/Text.h"
#include "lang/Diagnostics.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"

#include <llvm/ADT/STLExtras.h>

#include <cmath>
#include <variant>

namespace voltaic::driver {
namespace {

void requireKnown(const std::vector<RunRecord> &runs, const std::string &name) {
  std::vector<std::string> known;
  for (const RunRecord &run : runs) {
    if (run.setting(name))
      return;
    for (const auto &setting : run.settings)
      addOnce(known, setting.first);
  }
  const auto nearest = lang::nearestName(name, known);
  rt::fail<rt::UsageError>("none of these runs has a setting `{}`{}", name,
                           nearest ? fmt::format("; did you mean `{}`?", *nearest) : "");
}

/// Orders the values of a setting: numbers by size however they are spelt, then words, then none.
/// A `double` would merge large seeds.
using SortKey = std::variant<long double, std::string, std::monostate>;

SortKey sortKeyOf(const std::optional<std::string> &value) {
  if (!value)
    return std::monostate();
  std::string digits = *value;
  std::erase(digits, '_');
  if (const auto number = rt::parseNumber<long double>(digits); number && std::isfinite(*number))
    return *number;
  return *value;
}

} // namespace

std::optional<Spread> RunGroup::spreadOf(const std::string &metric) const {
  std::vector<double> samples;
  for (const RunRecord *run : runs)
    if (const std::optional<double> value = valueOf(run->metrics, metric))
      samples.push_back(*value);
  if (samples.empty())
    return std::nullopt;
  const auto count = static_cast<double>(samples.size());
  const double mean = llvm::sum_of(samples) / count;
  double squares = 0;
  for (const double sample : samples)
    squares += (sample - mean) * (sample - mean);
  return Spread{samples.size(), mean, std::sqrt(squares / (count - 1))};
}

std::vector<RunGroup> groupRuns(const std::vector<RunRecord> &runs,
                                const std::vector<std::string> &settings) {
  for (const std::string &name : settings)
    requireKnown(runs, name);
  std::map<std::pair<std::vector<SortKey>, int64_t>, RunGroup> sorted;
  for (const RunRecord &run : runs) {
    if (!run.complete()) {
      rt::warn(fmt::format("{} is left out of the means: its status is `{}`", printable(run.name()),
                           printable(run.status)));
      continue;
    }
    RunGroup own{run.recipe ? run.recipe->statement : 1, {}, {}};
    std::vector<SortKey> keys;
    for (const std::string &name : settings)
      keys.push_back(sortKeyOf(own.values.emplace_back(run.setting(name))));
    sorted.try_emplace({keys, own.statement}, own).first->second.runs.push_back(&run);
  }
  const auto groups = llvm::make_second_range(sorted);
  return {groups.begin(), groups.end()};
}

} // namespace voltaic::driver
