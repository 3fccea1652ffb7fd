#include "compiler/driver/extract/Pretrained.h"

#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "runtime/weights/Match.h"

#include <fmt/ranges.h>

#include <fnmatch.h>

#include <cmath>
#include <iterator>
#include <sstream>

namespace voltaic::extract {
namespace {

/// Flattens JSON into dotted keys. No known setting lies deeper than `pretrained_cfg.input_size.1`,
/// so anything deeper becomes one text, which is still refused as unknown. `null` counts as absent.
void addSettings(const nlohmann::json &value, const std::string &key, int levels,
                 rt::Metadata &settings) {
  constexpr size_t kMaxKeyBytes = 200;
  if (value.is_string())
    settings[key] = value.get<std::string>();
  else if (value.is_boolean())
    settings[key] = value.get<bool>() ? 1.0 : 0.0;
  else if (value.is_number())
    settings[key] = value.get<double>();
  else if (value.is_structured() && levels > 0 && key.size() < kMaxKeyBytes)
    for (const auto &item : value.items())
      addSettings(item.value(), (key.empty() ? "" : key + ".") + item.key(), levels - 1, settings);
  else if (!value.empty())
    settings[key] = "...";
}

rt::Metadata readConfig(const std::filesystem::path &file) {
  constexpr uint64_t kMaxBytes = 16 << 20;
  if (rt::File(file, "rb").size() > kMaxBytes)
    rt::fail("{} has more than {} bytes", file.string(), kMaxBytes);
  const auto config = rt::parseJson<nlohmann::json>(rt::readFile(file));
  if (!config.is_object())
    rt::fail("{} is not a JSON object in UTF-8; mend it, or move it away", file.string());
  rt::Metadata settings;
  addSettings(config, "", 3, settings);
  return settings;
}

} // namespace

Pretrained::Pretrained(const rt::Listing &listing)
    : listing(listing), settings(listing.metadata), origin("its metadata") {
  const std::filesystem::path config = listing.files.front().parent_path() / "config.json";
  if (!listing.isGguf && std::filesystem::exists(config)) {
    settings = readConfig(config);
    origin = config.string();
    hasConfig = true;
  }
}

const rt::Tensor *Pretrained::find(const std::string &tensor) const {
  const auto found = std::ranges::lower_bound(
      tensors(), tensor, {}, [](const rt::ListedTensor &it) -> auto & { return it.tensor.name; });
  return found != tensors().end() && found->tensor.name == tensor ? &found->tensor : nullptr;
}

const std::vector<int64_t> &Pretrained::shapeOf(const std::string &tensor, size_t rank) const {
  const rt::Tensor *found = find(tensor);
  if (!found)
    rt::fail("it has no tensor {}", rt::excerpt(tensor));
  if (found->shape.size() != rank || std::ranges::count(found->shape, 0) > 0)
    rt::fail("its tensor {} has the unexpected shape [{}]", rt::excerpt(tensor),
             fmt::join(found->shape, ", "));
  return found->shape;
}

std::optional<std::string> Pretrained::prefixOf(const std::string &ending) const {
  for (const rt::ListedTensor &listed : tensors())
    if (const std::string &name = listed.tensor.name;
        name == ending || name.ends_with("." + ending))
      return name.substr(0, name.size() - ending.size());
  return std::nullopt;
}

int64_t Pretrained::countNumbered(const std::string &before, const std::string &after) const {
  int64_t count = 0;
  while (has(fmt::format("{}{}{}", before, count, after)))
    ++count;
  return count;
}

bool Pretrained::areCopies(const std::string &first, const std::string &second) const {
  return rt::areCopies(listing, first, second);
}

bool Pretrained::hasGroup(const std::string &prefix) const {
  const auto next = settings.lower_bound(prefix);
  return next != settings.end() && next->first.starts_with(prefix);
}

template <typename Value>
std::optional<Value> Pretrained::setting(const std::string &key, std::string_view kind) const {
  const auto found = settings.find(key);
  if (found == settings.end())
    return std::nullopt;
  asked.insert(key);
  const auto *number = std::get_if<double>(&found->second);
  if (!std::holds_alternative<Value>(found->second) || (number && !std::isfinite(*number)))
    rt::fail("`{}` in {} is not {}", key, origin, kind);
  return std::get<Value>(found->second);
}

std::optional<double> Pretrained::number(const std::string &key) const {
  return setting<double>(key, "a number");
}

std::optional<std::string> Pretrained::text(const std::string &key) const {
  return setting<std::string>(key, "a text");
}

std::optional<double> Pretrained::positive(const std::string &key) const {
  const std::optional<double> value = number(key);
  if (value && *value <= 0)
    rt::fail("`{}` in {} is {}, but must be above 0", key, origin, *value);
  return value;
}

std::optional<double> Pretrained::dropoutRate(const std::string &key) const {
  const std::optional<double> value = number(key);
  if (value && (*value < 0 || *value >= 1))
    rt::fail("`{}` in {} is {}, but must be at least 0 and below 1", key, origin, *value);
  return value;
}

void Pretrained::requireKind(const std::string &key, std::string_view expected) const {
  if (const auto kind = text(key); kind && *kind != expected)
    rt::fail("its tensors are named like those of `{}`, but `{}` in {} is {}, which may compute "
             "otherwise",
             expected, key, origin, rt::excerpt(*kind));
}

void Pretrained::requireText(const std::string &key,
                             const std::vector<std::string_view> &supported) const {
  if (const auto value = text(key); value && std::ranges::count(supported, *value) == 0)
    rt::fail("`{}` in {} is {}, and only `{}` is supported", key, origin, rt::excerpt(*value),
             fmt::join(supported, "` or `"));
}

void Pretrained::requireNumber(const std::string &key, double supported) const {
  if (const auto value = number(key); value && *value != supported)
    rt::fail("`{}` in {} is {}, and only {} is supported", key, origin, *value, supported);
}

void Pretrained::requireSize(const std::string &key, int64_t inTensors) const {
  if (const auto value = number(key); value && *value != static_cast<double>(inTensors))
    rt::fail("`{}` in {} is {}, but the tensors make it {}", key, origin, *value, inTensors);
}

void Pretrained::requireAllKnown(const std::string &harmless) const {
  constexpr size_t kMaxNamed = 10;
  std::istringstream words(harmless);
  const std::vector<std::string> patterns(std::istream_iterator<std::string>(words), {});
  // llama.cpp builds a model from the keys under its architecture's name, and from no others.
  const std::string scope = isGguf() ? text("general.architecture").value_or("") + "." : "";
  std::vector<std::string> unknown;
  for (const auto &setting : settings) {
    const std::string &key = setting.first;
    const auto matches = [&](const std::string &pattern) {
      return fnmatch(pattern.c_str(), key.c_str() + scope.size(), 0) == 0;
    };
    if (key.starts_with(scope) && !asked.contains(key) && std::ranges::none_of(patterns, matches) &&
        unknown.size() < kMaxNamed)
      unknown.push_back(rt::excerpt(key));
  }
  if (!unknown.empty())
    rt::fail("{} has settings that are not supported, and may change what the model computes: {}{}",
             origin, fmt::join(unknown, ", "),
             isGguf() ? "" : "; remove those that you know to change nothing");
}

} // namespace voltaic::extract
