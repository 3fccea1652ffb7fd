#include "test/standin/Settings.h"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>

namespace voltaic::standin {

std::string_view textSetting(std::string_view name) {
  const char *value = std::getenv(fmt::format("VOLTAIC_STANDIN_{}", name).c_str());
  return value ? value : "";
}

std::optional<int64_t> numberSetting(std::string_view name) {
  const std::string_view text = textSetting(name);
  if (text.empty())
    return std::nullopt;
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc() || end != text.end() || number < 0)
    rejectSetting(name, "a whole number");
  return number;
}

void rejectSetting(std::string_view name, std::string_view expected) {
  fmt::print(stderr, "stand-in: VOLTAIC_STANDIN_{} must be {}, not `{}`\n", name, expected,
             textSetting(name));
  std::abort();
}

} // namespace voltaic::standin
