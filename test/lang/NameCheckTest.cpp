#include "lang/NameCheck.h"
#include "lang/Parser.h"
#include "test/lang/Messages.h"

#include <gtest/gtest.h>

namespace voltaic::lang {
namespace {

std::string checked(std::string_view text, bool isLibrary = false) {
  const SourceFile file("t.vt", text);
  Diagnostics diagnostics;
  checkNames(parse(file, diagnostics), {{"relu", "linear"}, isLibrary}, diagnostics);
  return messages(diagnostics);
}

TEST(NameCheck, SuggestsTheNearestName) {
  EXPECT_EQ(checked("width 1\nprint widht + rleu(zebra) + Tru"),
            "2:7 unknown name `widht` (did you mean `width`?)\n"
            "2:15 unknown name `rleu` (did you mean `relu`?)\n"
            "2:20 unknown name `zebra`\n"
            "2:29 unknown name `Tru` (did you mean `true`?)\n");
  EXPECT_EQ(checked("y(1 + 2)\nprint y"),
            "1:1 unknown function `y` (to declare a variable, write `y = ...`)\n");
}

TEST(NameCheck, KeepsFourNamespaces) {
  EXPECT_EQ(checked("a 1\nfn a()\n  return\nmodel a\n  layers a 1\ndataset a\ntrain a on a"), "");
  EXPECT_EQ(checked("model net\n  layers 1 1\ndataset data\ntrain data on dat"),
            "4:7 `data` is a dataset, not a model\n"
            "4:15 unknown dataset `dat` (did you mean `data`?)\n");
}

TEST(NameCheck, ScopesAreFunctionsModelsAndComprehensions) {
  EXPECT_EQ(checked("for i in 3\n  x = i\nprint x + i"), "");
  EXPECT_EQ(checked("fn f(x)\n  return x + later\nlater 1\nprint x"), "4:7 unknown name `x`\n");
  EXPECT_EQ(checked("print [i for i in 3]\nprint i"), "2:7 unknown name `i`\n");
  EXPECT_EQ(checked("model m(n)\n  fn forward(x)\n    return w(x)\n  w = linear(n)\nprint w"),
            "5:7 unknown name `w`\n");
}

TEST(NameCheck, RejectsDuplicates) {
  EXPECT_EQ(checked("x 1\nloop x\n  x 2"),
            "3:3 the variable `x` is declared twice (to change it, write `x = ...`)\n");
  EXPECT_EQ(checked("dataset d\ndataset d"), "2:9 the dataset `d` is declared twice\n");
  EXPECT_EQ(checked("fn f(a, a)\n  return"), "1:9 the parameter `a` is given twice\n");
  EXPECT_EQ(checked("dataset d\n  batch 1\n  batch 2"),
            "3:3 the property `batch` is given twice\n");
}

TEST(NameCheck, SiblingBlocksMayRepeatADeclaration) {
  EXPECT_EQ(checked("if 1 < 2\n  t 1\n  print t\nelse\n  t 2\n  print t\nt 3"), "");
}

TEST(NameCheck, ABareNameInAPropertyMayBeASymbol) {
  EXPECT_EQ(checked("dataset d\n  type xor\n  batch (xor + 1)"), "3:10 unknown name `xor`\n");
}

TEST(NameCheck, WarnsOfUnusedVariables) {
  EXPECT_EQ(checked("lr 1\nfn f(lr)\n  _spare = 1\n  a, b = lr\n  h = a"),
            "5:3 warning: the variable `h` is never used\n"
            "1:1 warning: the variable `lr` is never used\n");
  EXPECT_EQ(checked("count 0\nfn reset()\n  count = 0\nprint count"), "");
  EXPECT_EQ(checked("exported 1", /*isLibrary=*/true), "");
}

TEST(NameCheck, WarnsOfDeadCode) {
  EXPECT_EQ(checked("loop 0\n  print 1\nif false\n  return"),
            "1:6 warning: this loop never runs\n"
            "3:4 warning: this condition is always false\n"
            "4:3 `return` is outside any function\n");
}

TEST(NameCheck, ListsTopLevelNames) {
  const SourceFile file("t.vt", "b 1\nif b\n  a = 2\nfn b()\n  hidden 1");
  Diagnostics diagnostics;
  EXPECT_EQ(topLevelNames(parse(file, diagnostics)), (std::vector<std::string>{"a", "b"}));
}

} // namespace
} // namespace voltaic::lang
