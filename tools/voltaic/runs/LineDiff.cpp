#include "tools/voltaic/runs/LineDiff.h"

#include <algorithm>
#include <cstdint>
#include <span>

namespace voltaic::driver {
namespace {

using Lines = std::span<const std::string_view>;

std::vector<std::string_view> splitLines(std::string_view text) {
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    lines.push_back(text.substr(0, text.find('\n')));
    text.remove_prefix(std::min(lines.back().size() + 1, text.size()));
  }
  return lines;
}

/// How many lines each pair of tails has in common, in order. Where the table would be too large
/// it answers 0, which gives a diff that is right but not the shortest.
class CommonLengths {
public:
  CommonLengths(Lines first, Lines second) : width(second.size() + 1) {
    constexpr size_t kMostCells = size_t{1} << 24;
    if ((first.size() + 1) * width > kMostCells)
      return;
    cells.resize((first.size() + 1) * width);
    for (size_t left = first.size(); left-- > 0;)
      for (size_t right = second.size(); right-- > 0;)
        cells[left * width + right] = first[left] == second[right]
                                          ? from(left + 1, right + 1) + 1
                                          : std::max(from(left + 1, right), from(left, right + 1));
  }

  uint32_t from(size_t left, size_t right) const {
    return cells.empty() ? 0 : cells[left * width + right];
  }

private:
  size_t width;
  std::vector<uint32_t> cells;
};

} // namespace

std::vector<ChangedLine> diffLines(std::string_view firstText, std::string_view secondText) {
  std::vector<std::string_view> first = splitLines(firstText), second = splitLines(secondText);
  while (!first.empty() && !second.empty() && first.back() == second.back()) {
    first.pop_back();
    second.pop_back();
  }
  const CommonLengths common(first, second);
  std::vector<ChangedLine> changes;
  for (size_t left = 0, right = 0; left < first.size() || right < second.size();) {
    const bool bothRemain = left < first.size() && right < second.size();
    if (bothRemain && first[left] == second[right]) {
      ++left;
      ++right;
    } else if (bothRemain ? common.from(left + 1, right) >= common.from(left, right + 1)
                          : left < first.size()) {
      changes.push_back({false, left + 1, std::string(first[left])});
      ++left;
    } else {
      changes.push_back({true, right + 1, std::string(second[right])});
      ++right;
    }
  }
  return changes;
}

} // namespace voltaic::driver
