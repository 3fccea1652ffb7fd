// Reads `--set` and `--config` into one list of overrides.
#include "runtime/cli/Flags.h"
#include "runtime/formats/TextFile.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <set>
#include <sstream>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;

/// This limit also ends the walk through a YAML alias that contains itself.
constexpr size_t kMaxNames = 1000;
constexpr uint64_t kMaxBytes = uint64_t{1} << 20;

void put(Settings &settings, Override entry) {
  std::erase_if(settings.overrides, [&](const Override &old) {
    return old.name == entry.name ||
           (isLength(old.name) && isLength(entry.name) && old.origin != entry.origin);
  });
  settings.overrides.push_back(std::move(entry));
}

bool namesDataFile(std::string_view name) {
  return name.ends_with("source") || name.ends_with("inputs") || name.ends_with("targets");
}

/// Respells a YAML bool or number as a script would, since YAML allows more forms.
std::string scalarOf(const YAML::Node &node) {
  const std::string &text = node.Scalar();
  if (node.Tag() != "?")
    return text;
  if (equalsIgnoringCase(text, "true") || equalsIgnoringCase(text, "false"))
    return toLowerCase(text);
  const std::string_view digits = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  const auto number = parseNumber<double>(digits);
  if (!number)
    return text;
  if (digits.find('.') == std::string_view::npos)
    return std::string(digits);
  const std::string plain = fmt::format("{}", *number);
  return plain.find_first_of(".e") == std::string::npos ? plain + ".0" : plain;
}

/// yaml-cpp takes a lone CR for part of a line, and its errors do not name a tab as their cause.
std::string readYamlText(const fs::path &file) {
  std::string text = withPlainSpaces(readRawText(file, kMaxBytes));
  for (size_t index = 0; index < text.size(); ++index)
    if (text[index] == '\r' && text[index + 1] != '\n')
      text[index] = '\n';
  std::istringstream lines(text);
  int number = 1;
  for (std::string line; std::getline(lines, line); ++number) {
    const size_t content = line.find_first_not_of(" \t\r");
    if (content != std::string::npos && line[content] != '#' && line.find('\t') < content)
      fail("{}:{}:{}: YAML is indented with spaces, not tabs", file.string(), number,
           line.find('\t') + 1);
  }
  return text;
}

class ConfigReader {
public:
  ConfigReader(fs::path file, Settings &settings) : file(std::move(file)), settings(settings) {}

  void read() {
    try {
      for (const YAML::Node &root : YAML::LoadAll(readYamlText(file))) {
        if (root.IsNull())
          continue;
        if (!seen.empty())
          failAt(root, "a config is one YAML document; remove the `---` above");
        if (!root.IsMap())
          failAt(root, "expected lines of the form `name: value`");
        readMap(root, "");
      }
    } catch (const YAML::Exception &error) {
      fail("{}:{}:{}: {}", file.string(), error.mark.line + 1, error.mark.column + 1, error.msg);
    }
  }

private:
  [[noreturn]] void failAt(const YAML::Node &node, std::string_view problem) const {
    fail("{}:{}:{}: {}", file.string(), node.Mark().line + 1, node.Mark().column + 1, problem);
  }

  void readMap(const YAML::Node &map, const std::string &prefix) {
    for (const auto &item : map) {
      if (!item.first.IsScalar())
        failAt(item.first, "expected a name");
      const std::string name = prefix + item.first.Scalar();
      if (!seen.insert(name).second)
        failAt(item.first, fmt::format("`{}` is set twice", name));
      if (seen.size() > kMaxNames)
        failAt(item.first, fmt::format("a config may hold at most {} names", kMaxNames));
      if (item.second.IsMap())
        readMap(item.second, name + ".");
      else if (item.second.IsNull())
        failAt(item.first, fmt::format("`{}` has no value", name));
      else
        readValue(name, item.second);
    }
  }

  std::string textOf(const YAML::Node &node) const {
    if (node.IsScalar())
      return scalarOf(node);
    std::vector<std::string> items;
    for (const auto &item : node) {
      if (!item.IsScalar())
        failAt(node, "a list may hold only numbers and words");
      items.push_back(scalarOf(item));
    }
    return fmt::to_string(fmt::join(items, " "));
  }

  void readValue(const std::string &name, const YAML::Node &node) {
    std::string value = textOf(node);
    const fs::path beside = file.parent_path() / value;
    if (name == "program") {
      settings.program = beside.lexically_normal();
    } else if (name == "seed") {
      settings.seed = parseNumber<int64_t>(value);
      settings.seedOrigin = file.string();
      if (!settings.seed || *settings.seed < 0)
        failAt(node, fmt::format("`seed` must be a whole number, 0 or more, not `{}`", value));
    } else {
      std::error_code absent;
      if (name.find('.') != std::string::npos && namesDataFile(name) && !value.empty() &&
          fs::exists(beside, absent))
        value = fs::absolute(beside).lexically_normal().string();
      put(settings, {name, value, file.string(), node.Mark().line + 1});
    }
  }

  fs::path file;
  Settings &settings;
  std::set<std::string> seen;
};

} // namespace

Settings resolveSettings(const SettingFlags &flags) {
  Settings settings;
  settings.config = flags.config;
  if (!flags.config.empty())
    ConfigReader(flags.config, settings).read();
  for (std::string_view assignment : flags.assignments) {
    const size_t equals = assignment.find('=');
    const std::string name(trim(assignment.substr(0, equals)));
    if (equals == std::string_view::npos || name.empty())
      fail<UsageError>("`--set {}` is not of the form NAME=VALUE", assignment);
    put(settings, {name, std::string(trim(assignment.substr(equals + 1))), "--set"});
    // The command line wins over the config file.
    if (name.ends_with(".seed"))
      settings.seed.reset();
  }
  settings.memory = flags.memory;
  if (flags.seed) {
    settings.seed = flags.seed;
    settings.seedOrigin = "--seed";
  }
  return settings;
}

} // namespace voltaic::rt
