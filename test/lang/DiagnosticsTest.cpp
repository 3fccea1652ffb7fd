#include "lang/Diagnostics.h"

#include <gtest/gtest.h>

namespace voltaic::lang {
namespace {

Span find(const SourceFile &file, std::string_view text) {
  const uint32_t begin = file.text().rfind(text);
  return {&file, begin, static_cast<uint32_t>(begin + text.size())};
}

TEST(Diagnostics, ShowsBothSidesOfAConflict) {
  const SourceFile file("d.vt", "w = 1\n\ty = \"é\" @ head\n");
  Diagnostics diagnostics;
  diagnostics.error(find(file, "@"), "sizes differ")
      .underline(find(file, "\"é\""))
      .underline(find(file, "head"))
      .note(find(file, "w"), "declared here")
      .help("transpose it");
  EXPECT_EQ(render(diagnostics), "d.vt:2:10: error: sizes differ\n"
                                 "      y = \"é\" @ head\n"
                                 "          ~~~ ^ ~~~~\n"
                                 "d.vt:1:1: note: declared here\n"
                                 "  w = 1\n"
                                 "  ^\n"
                                 "help: transpose it\n");
}

TEST(Diagnostics, ShowsARepeatedDiagnosticOnce) {
  Diagnostics diagnostics;
  for (int i = 0; i < 3; ++i)
    diagnostics.warning({}, "again");
  EXPECT_EQ(render(diagnostics), "warning: again\n");
  EXPECT_FALSE(diagnostics.hasErrors());
}

TEST(Diagnostics, PassesNoControlCharacterToTheTerminal) {
  Diagnostics diagnostics;
  diagnostics.error({}, "`\"\033[2J\"x` is not a value");
  EXPECT_EQ(render(diagnostics), "error: `\" [2J\"x` is not a value\n");
}

TEST(Diagnostics, CutsALongLineAroundTheCaret) {
  const std::string padding(5000, 'a');
  const SourceFile file("d.vt", padding + "?" + padding);
  const std::string text = render({Severity::Error, find(file, "?"), "here"});
  EXPECT_LT(text.size(), 500U);
  auto column = [&](char c) { return text.find(c) - text.rfind('\n', text.find(c)); };
  EXPECT_EQ(column('?'), column('^'));
}

TEST(Diagnostics, SuggestsOnlyCloseNames) {
  const std::vector<std::string> names{"epochs", "lr", "optimizer", "x"};
  EXPECT_EQ(nearestName("epoch", names), "epochs");
  EXPECT_EQ(nearestName("Optimiser", names), "optimizer");
  EXPECT_EQ(nearestName("rl", names), "lr");
  EXPECT_EQ(nearestName("y", names), std::nullopt);
  EXPECT_EQ(nearestName("optimal", names), std::nullopt);
}

TEST(Sources, SaysWhyAFileCannotBeRead) {
  Sources sources;
  EXPECT_THROW(sources.load(testing::TempDir() + "voltaic-no-such-file.vt"), std::runtime_error);
  EXPECT_THROW(sources.load(testing::TempDir()), std::runtime_error);
}

} // namespace
} // namespace voltaic::lang
