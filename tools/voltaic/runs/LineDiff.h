#pragma once

#include <string>
#include <vector>

namespace voltaic::driver {

struct ChangedLine {
  /// Whether the second text has it. Otherwise the first does.
  bool added;
  /// In that text, from 1.
  size_t number;
  std::string text;
};

/// The lines to remove from `first` and to add to it that make it `second`.
std::vector<ChangedLine> diffLines(std::string_view first, std::string_view second);

} // namespace voltaic::driver
