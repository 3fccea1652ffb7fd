#pragma once

#include <string>
#include <vector>

namespace voltaic::driver {

using Row = std::vector<std::string>;

/// Lines whose columns are aligned, each after `indent`.
std::string alignColumns(std::vector<Row> rows, std::string_view indent = "");

/// With `?` for each control character, so that a file's text cannot drive the terminal.
std::string printable(std::string text);

} // namespace voltaic::driver
