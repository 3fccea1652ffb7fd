// Compares two texts line by line.
#pragma once

#include <string>
#include <vector>

namespace voltaic::driver {

struct ChangedLine {
  /// An added line is only in the second text, and any other only in the first.
  bool added;
  /// The line's number in the text that has it, from 1.
  size_t number;
  std::string text;

  bool operator==(const ChangedLine &) const = default;
};

/// Returns the lines to remove from `first` and to add to it that make it `second`.
std::vector<ChangedLine> diffLines(std::string_view first, std::string_view second);

} // namespace voltaic::driver
