#include "runtime/runs/Identity.h"

#include "runtime/abi/voltaic_abi.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace voltaic::rt {
namespace {

/// The earlier and the present value of each name that has changed.
using Changes = std::map<std::string, std::pair<std::string, std::string>>;

Changes compare(const Facts &earlier, const Facts &present) {
  Changes changes;
  for (const auto &[name, value] : earlier)
    changes[name].first = value;
  for (const auto &[name, value] : present)
    changes[name].second = value;
  std::erase_if(changes, [](const auto &item) { return item.second.first == item.second.second; });
  return changes;
}

std::string describe(const Changes::value_type &change, bool isInt8) {
  const auto &[name, values] = change;
  if (name == Identity::kModel)
    return isInt8 ? "the model, loss, optimizer, schedule or a layer's precision has changed"
                  : "the model, loss, optimizer or schedule has changed";
  if (name == Identity::kData)
    return "the data has changed";
  if (name == Identity::kStart)
    return "the starting weights have changed";
  if (name == Identity::kKernels)
    return fmt::format("it was trained {} `--kernels onednn`, and the two round differently",
                       values.first.empty() ? "without" : "with");
  const char *absent = name == Identity::kPrecision ? "fp32" : "not set";
  const auto shown = [&](const std::string &value) { return value.empty() ? absent : value; };
  return fmt::format("`{}` was {} and is now {}", name, shown(values.first), shown(values.second));
}

} // namespace

std::string Identity::valueOf(std::string_view name) const {
  const auto found = std::ranges::find(facts, name, &Facts::value_type::first);
  return found == facts.end() ? "" : found->second;
}

bool Identity::hasModelOf(const Identity &earlier) const {
  const std::string model = earlier.valueOf(kModel);
  return model == valueOf(kModel) || (!model.empty() && model == abi1Model);
}

bool Identity::mayCorrect(const Identity &earlier) const {
  return release != earlier.release && !hasModelOf(earlier) &&
         valueOf(kPrecision) == earlier.valueOf(kPrecision);
}

bool Identity::adopt(std::string_view name, const Identity &earlier) {
  const auto own = std::ranges::find(facts, name, &Facts::value_type::first);
  const auto other = std::ranges::find(earlier.facts, name, &Facts::value_type::first);
  return own != facts.end() && other != earlier.facts.end() &&
         std::exchange(own->second, other->second) != other->second;
}

std::vector<std::string> Identity::changesSince(const Identity &earlier) const {
  Changes changes = compare(earlier.facts, facts);
  // One model has one precision, even if an older runtime has not recorded it.
  if (hasModelOf(earlier))
    changes.erase(kPrecision);
  if (hasModelOf(earlier) || changes.contains(kPrecision))
    changes.erase(kModel);
  // The known versions differ only in the graphs that they record, so the model's hash tells
  // whether this program is affected. Nothing is known of a later version.
  if (const auto numerics = parseNumber<uint32_t>(earlier.valueOf(kNumerics));
      numerics && *numerics >= 1 && *numerics <= VOLTAIC_NUMERICS_VERSION)
    changes.erase(kNumerics);
  if (earlier.valueOf(kDropLast).empty())
    changes.erase(kDropLast);
  if (changes.contains(kModel)) {
    // Another release lists other settings, and may word them otherwise.
    if (release == earlier.release)
      changes.merge(compare(earlier.settings, settings));
    // If the run's length affects its result, it is among the facts already.
    changes.erase(kPrecision);
    changes.erase("epochs");
    changes.erase("steps");
  }
  std::vector<std::string> lines;
  for (const auto &change : changes)
    lines.push_back(describe(change, !valueOf(kPrecision).empty()));
  return lines;
}

void Identity::requireSameAs(const Identity &earlier, const std::string &folder) const {
  if (const std::vector<std::string> lines = changesSince(earlier); !lines.empty())
    fail("cannot resume {}: {}; undo that, or start a new run", folder, fmt::join(lines, "; "));
}

} // namespace voltaic::rt
