// Prints results to stdout. Errors, warnings and progress go to stderr instead.
#pragma once

#include "runtime/support/Counted.h"
#include "runtime/support/Json.h"

#include <fmt/ranges.h>

namespace voltaic::cli {

using rt::counted;
using rt::Json;
using Cells = std::vector<std::string>;

/// These throw if stdout cannot be written, as on a full disk.
void print(std::string_view text);
void printJson(const Json &value);
/// Prints a line for each list of cells, after `indent` and with the columns aligned.
void printTable(std::vector<Cells> lines, std::string_view indent = "");

template <typename... Args>
void printLine(fmt::format_string<Args...> format, Args &&...args) {
  print(fmt::format(format, std::forward<Args>(args)...) + "\n");
}

/// An empty text is `null` in JSON.
inline Json orNull(const std::string &text) { return text.empty() ? Json() : Json(text); }

} // namespace voltaic::cli
