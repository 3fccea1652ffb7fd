// Reads the `--sweep` flags.
#include "runtime/support/Text.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

constexpr size_t kMaxRuns = 10'000;
constexpr const char *kOrigin = "--sweep";

struct SweepAxis {
  std::string name;
  std::vector<std::string> values;
};

std::vector<std::string> splitValues(std::string_view text) {
  std::vector<std::string> values(1);
  int depth = 0;
  bool quoted = false;
  for (const char character : text) {
    quoted ^= character == '"';
    if (!quoted)
      depth += (character == '(' || character == '[') - (character == ')' || character == ']');
    if (character == ',' && depth <= 0 && !quoted)
      values.emplace_back();
    else
      values.back() += character;
  }
  for (std::string &value : values)
    value = std::string(rt::trim(value));
  return values;
}

SweepAxis parseAxis(std::string_view flag) {
  const size_t equals = flag.find('=');
  const std::string name(rt::trim(flag.substr(0, equals)));
  if (equals == std::string_view::npos || name.empty())
    rt::fail<rt::UsageError>("`--sweep {}` is not of the form NAME=A,B,C", flag);
  SweepAxis axis{name, splitValues(flag.substr(equals + 1))};
  for (const std::string &value : axis.values) {
    if (value.empty())
      rt::fail<rt::UsageError>("`--sweep {}` has an empty value", flag);
    if (std::ranges::count(axis.values, value) > 1)
      rt::fail<rt::UsageError>("`--sweep {}` has `{}` twice", flag, value);
  }
  return axis;
}

bool isSeed(std::string_view name) { return name == "seed" || name.ends_with(".seed"); }

/// Whether a setting of one name would hide a setting of the other.
bool clash(std::string_view first, std::string_view second) {
  return first == second || (isSeed(first) && isSeed(second)) ||
         (rt::isLength(first) && rt::isLength(second));
}

/// Removes a swept name from the settings. Like any flag, a sweep wins over a config file.
void removeSetting(rt::Settings &settings, const std::string &name) {
  for (const rt::Override &entry : settings.overrides)
    if (entry.origin == "--set" && clash(entry.name, name))
      rt::fail<rt::UsageError>("give either `--sweep {}` or `--set {}`, not both", name,
                               entry.name);
  std::erase_if(settings.overrides,
                [&](const rt::Override &entry) { return clash(entry.name, name); });
  if (!isSeed(name))
    return;
  if (settings.seed && settings.seedOrigin == "--seed")
    rt::fail<rt::UsageError>("give either `--sweep {}` or `--seed`, not both", name);
  settings.seed.reset();
}

SweepPoint extended(SweepPoint point, const std::string &name, const std::string &value) {
  point.label += fmt::format("{}{}={}", point.label.empty() ? "" : ",", name, value);
  if (name != "seed") {
    point.options.overrides.push_back({name, value, kOrigin});
    return point;
  }
  point.options.seed = rt::parseNumber<int64_t>(value);
  point.options.seedOrigin = kOrigin;
  if (point.options.seed.value_or(-1) < 0)
    rt::fail<rt::UsageError>("`--sweep seed` takes whole numbers, 0 or more, not `{}`", value);
  return point;
}

} // namespace

Sweep parseSweep(const Flags &flags) {
  std::vector<SweepAxis> axes;
  for (const std::string &flag : flags.sweeps) {
    SweepAxis axis = parseAxis(flag);
    for (const SweepAxis &earlier : axes)
      if (clash(earlier.name, axis.name))
        rt::fail<rt::UsageError>("`--sweep {}` sets what `--sweep {}` has set; give all the values "
                                 "in one",
                                 axis.name, earlier.name);
    axes.push_back(std::move(axis));
  }
  rt::Settings base = flags.settings;
  std::vector<std::string> names;
  for (const SweepAxis &axis : axes)
    removeSetting(base, names.emplace_back(axis.name));
  std::vector<SweepPoint> points{{"", frontendOptions(base)}};
  for (const SweepAxis &axis : axes) {
    if (points.size() * axis.values.size() > kMaxRuns)
      rt::fail<rt::UsageError>("a sweep has at most {} runs", kMaxRuns);
    std::vector<SweepPoint> longer;
    for (const SweepPoint &point : points)
      for (const std::string &value : axis.values)
        longer.push_back(extended(point, axis.name, value));
    points = std::move(longer);
  }
  return {flags.file, std::move(names), std::move(points)};
}

} // namespace voltaic::cli
