#include "compiler/frontend/Dedup.h"

namespace voltaic::frontend {

std::vector<int64_t> fewerRowSizes(int64_t rowsPerStep) {
  // Each costs as much to compile as the first, and below these a step's time hardly falls.
  constexpr size_t kMostSizes = 4;
  constexpr int64_t kFewestRows = 4;
  std::vector<int64_t> sizes;
  for (int64_t rows = rowsPerStep; sizes.size() < kMostSizes && rows >= 2 * kFewestRows;)
    rows = sizes.emplace_back((rows + 1) / 2);
  return sizes;
}

void requireCountable(const ShortBatches &step, lang::Span property) {
  auto refuse = [&](const std::string &reason, std::string_view remedy) {
    return Error("`dedup true` cannot let one row stand for its repeats, because {}", reason)
        .at(property)
        .help(fmt::format("remove `dedup true`, or {}", remedy));
  };
  if (const auto &interaction = step.interaction())
    throw refuse("the rows of a batch interact: " + interaction->describe(),
                 "what mixes rows, such as batch norm or a `record` of the batch");
  if (auto difference = vt::findRowDifference(step.full().function))
    throw refuse(difference->describe(),
                 "treat equal rows alike: no dropout, random `augment` or other noise");
  if (const auto &use = step.obstacle())
    throw refuse(use->describe(), "leave the mean over the rows to the trainer");
}

} // namespace voltaic::frontend
