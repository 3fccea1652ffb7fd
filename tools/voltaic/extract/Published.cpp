#include "tools/voltaic/extract/Published.h"

#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "runtime/support/Console.h"
#include "runtime/support/ParseJson.h"

#include <fmt/ranges.h>

#include <cmath>

namespace voltaic::extract {
namespace {

/// No architecture's setting lies deeper than `pretrained_cfg.input_size.1`.
void addSettings(const nlohmann::json &value, const std::string &key, int levels,
                 rt::Metadata &settings) {
  constexpr size_t kLongestKey = 200;
  if (value.is_string())
    settings[key] = value.get<std::string>();
  else if (value.is_boolean())
    settings[key] = value.get<bool>() ? 1.0 : 0.0;
  else if (value.is_number())
    settings[key] = value.get<double>();
  else if (value.is_structured() && levels > 0 && key.size() < kLongestKey)
    for (const auto &item : value.items())
      addSettings(item.value(), (key.empty() ? "" : key + ".") + item.key(), levels - 1, settings);
}

rt::Metadata readConfig(const std::filesystem::path &file) {
  constexpr uint64_t kLargest = 16 << 20;
  if (rt::File(file, "rb").size() > kLargest)
    rt::fail("{} has more than {} bytes", file.string(), kLargest);
  const auto config = rt::parseJson<nlohmann::json>(rt::readFile(file));
  if (!config.is_object())
    rt::fail("{} is not a JSON object in UTF-8; mend it, or move it away", file.string());
  rt::Metadata settings;
  addSettings(config, "", 3, settings);
  return settings;
}

} // namespace

Published::Published(const rt::Listing &listing)
    : listing(listing), settings(listing.metadata), origin("its metadata") {
  const std::filesystem::path config = listing.files.front().parent_path() / "config.json";
  if (!listing.isGguf && std::filesystem::exists(config)) {
    settings = readConfig(config);
    origin = config.string();
  }
}

const rt::Tensor *Published::find(const std::string &tensor) const {
  const auto found = std::ranges::lower_bound(
      tensors(), tensor, {}, [](const rt::ListedTensor &it) -> auto & { return it.tensor.name; });
  return found != tensors().end() && found->tensor.name == tensor ? &found->tensor : nullptr;
}

const std::vector<int64_t> &Published::shapeOf(const std::string &tensor, size_t rank) const {
  const rt::Tensor *found = find(tensor);
  if (!found)
    rt::fail("it has no tensor {}", rt::excerpt(tensor));
  if (found->shape.size() != rank || std::ranges::count(found->shape, 0) > 0)
    rt::fail("its tensor {} has the unexpected shape [{}]", rt::excerpt(tensor),
             fmt::join(found->shape, ", "));
  return found->shape;
}

std::optional<std::string> Published::prefixOf(const std::string &ending) const {
  for (const rt::ListedTensor &listed : tensors())
    if (const std::string &name = listed.tensor.name;
        name == ending || name.ends_with("." + ending))
      return name.substr(0, name.size() - ending.size());
  return std::nullopt;
}

int64_t Published::countNumbered(const std::string &before, const std::string &after) const {
  int64_t count = 0;
  while (has(fmt::format("{}{}{}", before, count, after)))
    ++count;
  return count;
}

template <typename Value>
std::optional<Value> Published::setting(const std::string &key, std::string_view kind) const {
  const auto found = settings.find(key);
  if (found == settings.end())
    return std::nullopt;
  const auto *number = std::get_if<double>(&found->second);
  if (!std::holds_alternative<Value>(found->second) || (number && !std::isfinite(*number)))
    rt::fail("`{}` in {} is not {}", key, origin, kind);
  return std::get<Value>(found->second);
}

std::optional<double> Published::number(const std::string &key) const {
  return setting<double>(key, "a number");
}

std::optional<std::string> Published::text(const std::string &key) const {
  return setting<std::string>(key, "a text");
}

void Published::requireKind(const std::string &key, std::string_view expected) const {
  if (const auto kind = text(key); kind && *kind != expected)
    rt::fail("its tensors are named like those of `{}`, but `{}` in {} is {}, which may compute "
             "otherwise",
             expected, key, origin, rt::excerpt(*kind));
}

} // namespace voltaic::extract
