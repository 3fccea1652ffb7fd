// Subscripts, joining and cutting, and einsum, against NumPy's results.
#include "test/compiler/frontend/Waves.h"

namespace voltaic::frontend::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kIndexed = "a = tensor([[1, 2, 3], [4, 5, 6.0]])\n"
                             "v = arange(6)\n"
                             "t = reshape(arange(24), [2, 3, 4])\n";

struct Case {
  std::string expression;
  std::string type;
  Numbers values;
};

void expectResults(std::initializer_list<Case> cases) {
  for (const auto &[expression, type, values] : cases) {
    EXPECT_THAT(Evaluated(kIndexed + "print str(" + expression + ")").log, ElementsAre(type))
        << expression;
    EXPECT_EQ(compute(expression, kIndexed), values) << expression;
  }
}

TEST(Indexing, Slices) {
  expectResults({
      {"a[1]", "f32[3]", {4, 5, 6}},
      {"a[-1, -2]", "f32[]", {5}},
      {"a[:, 0]", "f32[2]", {1, 4}},
      {"a[:, 1:-1]", "f32[2, 1]", {2, 5}},
      {"a[::-1, ::2]", "f32[2, 2]", {4, 6, 1, 3}},
      {"v[4:0:-3]", "i32[2]", {4, 1}},
      {"v[-2::-2]", "i32[3]", {4, 2, 0}},
      {"v[-99:99:5]", "i32[2]", {0, 5}},
      {"v[::-(2 ** 62)]", "i32[1]", {5}},
      {"(v > 2)[2:4]", "bool[2]", {0, 1}},
      {"a[none, :, none, 2]", "f32[1, 2, 1]", {3, 6}},
      {"t[1, ..., 0]", "i32[3]", {12, 16, 20}},
      {"stack([2 * row for row in a])", "f32[2, 3]", {2, 4, 6, 8, 10, 12}},
  });
}

TEST(Indexing, ByTensors) {
  expectResults({
      {"a[tensor([[1], [0]])]", "f32[2, 1, 3]", {4, 5, 6, 1, 2, 3}},
      {"a[:, [-1, 0, 0]]", "f32[2, 3]", {3, 1, 1, 6, 4, 4}},
      {"a[arange(2), v[1:3]]", "f32[2]", {2, 6}},
      {"a[[[1], [0]], [0, -1]]", "f32[2, 2]", {4, 6, 1, 3}},
      {"t[:, [2, 0], [1, 3]]", "i32[2, 2]", {9, 3, 21, 15}},
      {"t[[1, 0], :, [1, 3]]", "i32[2, 3]", {13, 17, 21, 3, 7, 11}},
      {"t[1, :, [0, 1]]", "i32[2, 3]", {12, 16, 20, 13, 17, 21}},
      {"v[argmax(a[0])]", "i32[]", {2}},
      {"take_along_axis(a, tensor([[2], [-3]]), 1)", "f32[2, 1]", {3, 4}},
      {"take_along_axis(a, tensor([[1, 0, 1]]), 0)", "f32[1, 3]", {4, 2, 6}},
      {"take_along_axis(a, tensor([[2, 1]]))", "f32[2, 2]", {3, 2, 6, 5}},
      {"scatter_add(a.T, tensor([2, 0, 2]), 3)", "f32[3, 2]", {2, 5, 0, 0, 4, 10}},
  });
}

TEST(Shapes, JoinAndCut) {
  expectResults({
      {"concat([a, a[:1]])", "f32[3, 3]", {1, 2, 3, 4, 5, 6, 1, 2, 3}},
      {"concat([a[:, 2:], t[:, 0, :2], a[:, :1]], -1)", "f32[2, 4]", {3, 0, 1, 1, 6, 12, 13, 4}},
      {"stack([v[5 - i % 6] for i in 11])", "i32[11]", {5, 4, 3, 2, 1, 0, 5, 4, 3, 2, 1}},
      {"stack([a[0], a[1]], -1)", "f32[3, 2]", {1, 4, 2, 5, 3, 6}},
      {"split(a, 3, axis=1)[2]", "f32[2, 1]", {3, 6}},
      {"split(v, [1, -2])[1]", "i32[3]", {1, 2, 3}},
      {"pad(a[0], 1)", "f32[5]", {0, 1, 2, 3, 0}},
      {"pad(a, [[0, 0], [2, 0]], value=-1)", "f32[2, 5]", {-1, -1, 1, 2, 3, -1, -1, 4, 5, 6}},
      {"pad(v[1:2, none], [0, 1])", "i32[2, 2]", {1, 0, 0, 0}},
      {"repeat(a[0], 2)", "f32[6]", {1, 1, 2, 2, 3, 3}},
      {"repeat(a[:, :2], 2, axis=0)", "f32[4, 2]", {1, 2, 1, 2, 4, 5, 4, 5}},
      {"moveaxis(t[:, :1, :2], 0, -1)", "i32[1, 2, 2]", {0, 12, 1, 13}},
      {"cumsum(a, 0)", "f32[2, 3]", {1, 2, 3, 5, 7, 9}},
      {"cumsum(a, -1)", "f32[2, 3]", {1, 3, 6, 4, 9, 15}},
      {"cumsum(a > 2)", "i32[6]", {0, 0, 1, 2, 3, 4}},
  });
}

TEST(Shapes, AnInfinityStaysWhereItIs) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  EXPECT_THAT(compute("cumsum(tensor([1, inf, 1]))"), ElementsAre(1, kInf, kInf));
  EXPECT_THAT(compute("concat([full([1], inf), ones([1])])"), ElementsAre(kInf, 1));
}

TEST(Einsum, FollowsNumPy) {
  expectResults({
      {R"(einsum("ij,kj->ik", a, a))", "f32[2, 2]", {14, 32, 32, 77}},
      {R"(einsum("ba", a))", "f32[3, 2]", {1, 4, 2, 5, 3, 6}},
      {R"(einsum("ij, ij", a, a))", "f32[]", {91}},
      {R"(einsum("ii->i", a[:, 1:]))", "f32[2]", {2, 6}},
      {R"(einsum("ii", a[:, 1:]))", "f32[]", {8}},
      {R"(einsum("i,j->ji", v[1:3], v[3:5]))", "i32[2, 2]", {3, 6, 4, 8}},
      {R"(einsum("ij,k->i", a, v))", "f32[2]", {90, 225}},
      {R"(einsum("...j,...j->...", a, a[:1]))", "f32[2]", {14, 32}},
      {R"(einsum("i,ij,j->", v[1:3], a, v[:3]))", "f32[]", {42}},
  });
}

TEST(Einsum, SumsInAlphabeticalOrder) {
  // 1 is lost beside 1e8, unless the two large terms have cancelled first.
  std::string x = "x = tensor([[1e8, -1e8], [1, 0]])";
  EXPECT_THAT(compute(R"(einsum("ab,ab", x, ones([2, 2])))", x), ElementsAre(1));
  EXPECT_THAT(compute(R"(einsum("ba,ba", x, ones([2, 2])))", x), ElementsAre(0));
}

TEST(Indexing, HasTheRightSlopes) {
  for (const char *expression :
       {"x[::-2, 1:]", "x[[2, 2, 0]]", "x[:, [1, 1]]", "concat([x, x[:1] ** 2])", "pad(x, 1, 3)",
        "repeat(x, 2, 1)", "cumsum(x ** 2, 1)", "take_along_axis(x, tensor([[0], [2], [2]]))",
        R"(einsum("ii->i", x))", "scatter_add(x, tensor([1, 0, 1]), 2)"})
    expectRightSlope(expression, "[3, 3]");
}

TEST(Windows, ReadAndWriteAtLinearPlaces) {
  std::string maps = "fn sliding(at)\n    return [at[0] + at[1] - 1]\n"
                     "fn apart(at)\n    return [2 * at[0]]\n"
                     "fn squared(at)\n    return [at[0] ** 2]\n"
                     "x = tensor([1, 2, 3.0])\n";
  EXPECT_THAT(compute("window(x, [3, 2], sliding)", maps), ElementsAre(0, 1, 1, 2, 2, 3));
  EXPECT_THAT(compute("spread(x, [4], apart)", maps), ElementsAre(1, 0, 2, 0));
  EXPECT_THAT(errorOf(maps + "y = window(x, [3], squared)"), HasSubstr("must be linear"));
  EXPECT_THAT(errorOf(maps + "y = spread(eye(2), [3], sliding)"), HasSubstr("a place of its own"));
}

TEST(Indexing, ExplainsMistakes) {
  const std::pair<std::string, std::string> cases[] = {
      {"eye(2)[:, 2]", "the index 2 is outside axis 1 of f32[2, 2]"},
      {"eye(2)[0, 0, 0]", "f32[2, 2] has too few axes for 3 indices"},
      {"eye(2)[1:1]", "this slice of axis 0 of f32[2, 2] is empty"},
      {"eye(2)[::0]", "the step of a slice is 0"},
      {"eye(2)[..., ...]", "only one `...`"},
      {"eye(2)[[0, 2]]", "the index 2 is outside an axis of size 2"},
      {"eye(2)[arange(3)]", "the index 2 is outside an axis of size 2"},
      {"eye(2)[arange(2) + 1]", "the index 2 is outside an axis of size 2"},
      {"eye(2)[ones([1])]", "must hold integers"},
      {"eye(2)[eye(2) > 0]", "`where(mask, x, 0)`"},
      {"eye(2)[:arange(1)]", "must be known at compile time"},
      {"eye(3)[[0, 1], [0, 1, 2]]", "do not broadcast: i32[2] and i32[3]"},
      {"[1, 2][arange(1)]", "`stack(list)[index]`"},
      {"concat([eye(2), eye(3)])", "but are f32[2, 2] and f32[3, 3]"},
      {"concat(eye(2), eye(2))", "write `concat([a, b], axis)`"},
      {"stack([eye(2), eye(3)])", "need one shape"},
      {"split(eye(3), 2)", "cannot split axis 0 of f32[3, 3] into 2 equal parts"},
      {"split(eye(4), [2, 2])", "not the sizes"},
      {"pad(eye(2), [1, 1, 1, 1])", "a pair `[before, after]` for each axis"},
      {"pad(eye(2), -1)", "at least 0"},
      {"take_along_axis(eye(2), arange(2))", "f32[2, 2] and i32[2]"},
      {R"(einsum("ij,jk", eye(2), eye(3)))", "is 2 in f32[2, 2], but 3 in f32[3, 3]"},
      {R"(einsum("ijk", eye(2)))", "does not match the axes of f32[2, 2]"},
      {R"(einsum("ij,j", eye(2)))", "names 2 tensors, but `einsum` got 1"},
      {R"(einsum("ij->k", eye(2)))", "`k` in the result"},
      {R"(einsum("i1", eye(2)))", "is not a formula"},
  };
  for (const auto &[expression, expected] : cases)
    EXPECT_THAT(errorIn(expression),
                testing::AllOf(HasSubstr(expected), testing::Not(HasSubstr("elsewhere"))));
}

} // namespace
} // namespace voltaic::frontend::test
