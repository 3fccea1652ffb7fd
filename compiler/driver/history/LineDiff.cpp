#include "compiler/driver/history/LineDiff.h"

#include <dtl/dtl.hpp>
#include <llvm/ADT/StringRef.h>

namespace voltaic::driver {
namespace {

std::vector<llvm::StringRef> splitLines(llvm::StringRef text) {
  std::vector<llvm::StringRef> lines;
  while (!text.empty())
    std::tie(lines.emplace_back(), text) = text.split('\n');
  return lines;
}

} // namespace

std::vector<ChangedLine> diffLines(std::string_view first, std::string_view second) {
  dtl::Diff<llvm::StringRef> diff(splitLines(first), splitLines(second), /*deletesFirst=*/true);
  diff.compose();
  std::vector<ChangedLine> changes;
  for (const auto &[line, edit] : diff.getSes().getSequence())
    if (const bool added = edit.type == dtl::SES_ADD; edit.type != dtl::SES_COMMON)
      changes.push_back(
          {added, static_cast<size_t>(added ? edit.afterIdx : edit.beforeIdx), line.str()});
  return changes;
}

} // namespace voltaic::driver
