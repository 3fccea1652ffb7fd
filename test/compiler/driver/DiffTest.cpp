#include "compiler/driver/history/LineDiff.h"

#include <gmock/gmock.h>

namespace voltaic::driver {
namespace {

using testing::ElementsAre;

ChangedLine added(size_t number, std::string text) { return {true, number, std::move(text)}; }
ChangedLine removed(size_t number, std::string text) { return {false, number, std::move(text)}; }

TEST(Diff, IgnoresTheLastLineEnd) {
  EXPECT_THAT(diffLines("", ""), ElementsAre());
  EXPECT_THAT(diffLines("a\nb\n", "a\nb"), ElementsAre());
}

TEST(Diff, AddsToAndRemovesFromAnEmptyText) {
  EXPECT_THAT(diffLines("", "a\n\n"), ElementsAre(added(1, "a"), added(2, "")));
  EXPECT_THAT(diffLines("a\n", ""), ElementsAre(removed(1, "a")));
}

TEST(Diff, NumbersEachLineInItsOwnTextAndRemovesFirst) {
  EXPECT_THAT(diffLines("a\nb\nc\n", "new\na\nB\nc\n"),
              ElementsAre(added(1, "new"), removed(2, "b"), added(3, "B")));
  EXPECT_THAT(diffLines("new\na\nB\nc\n", "a\nb\nc\n"),
              ElementsAre(removed(1, "new"), removed(3, "B"), added(2, "b")));
}

std::string numberedLines(const std::string &word, int count) {
  std::string text;
  for (int line = 1; line <= count; ++line)
    text += word + std::to_string(line) + "\n";
  return text;
}

TEST(Diff, IsShortestForLongTexts) {
  const std::string middle = numberedLines("same", 50'000);
  EXPECT_THAT(diffLines("a\n" + middle + "b\n", middle + "c\n"),
              ElementsAre(removed(1, "a"), removed(50'002, "b"), added(50'001, "c")));
}

// dtl starts again from where it has got to once its table is full, which these texts make it do.
TEST(Diff, NumbersEveryLineOfTextsWithNothingInCommon) {
  const std::vector<ChangedLine> changes =
      diffLines(numberedLines("old", 2000), numberedLines("new", 2100));
  EXPECT_EQ(changes.size(), 4100U);
  for (const ChangedLine &line : changes)
    ASSERT_EQ(line.text, (line.added ? "new" : "old") + std::to_string(line.number));
}

} // namespace
} // namespace voltaic::driver
