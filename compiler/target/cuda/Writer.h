// Indented lines of C++.
#pragma once

#include <fmt/format.h>

#include <string>

namespace voltaic::cuda {

class Writer {
public:
  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments &&...arguments) {
    text.append(2 * depth, ' ');
    fmt::format_to(std::back_inserter(text), format, std::forward<Arguments>(arguments)...);
    text += '\n';
  }

  /// Writes `head {`, what `fill` writes one level deeper, and `}` with `tail` after it.
  template <typename Fill>
  void block(const std::string &head, Fill fill, std::string_view tail = {}) {
    line("{}{}{{", head, head.empty() ? "" : " ");
    ++depth;
    fill();
    --depth;
    line("}}{}", tail);
  }

  /// Defines a lambda that captures everything.
  template <typename Fill>
  void lambda(std::string_view name, std::string_view parameters, Fill fill) {
    block(fmt::format("const auto {} = [&]({})", name, parameters), fill, ";");
  }

  std::string text;

private:
  size_t depth = 1;
};

} // namespace voltaic::cuda
