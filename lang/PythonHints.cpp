#include "lang/PythonHints.h"

#include <algorithm>
#include <vector>

namespace voltaic::lang {
namespace {

using Hints = std::vector<std::pair<std::vector<std::string_view>, std::string_view>>;

const Hints kWordHints{
    {{"def", "function"}, "a function starts with `fn`"},
    {{"lambda"}, "there is no `lambda`: define the function with `fn` on a line above"},
    {{"class"}, "write `model name(arguments)`, with its members and `fn forward(x)` below it"},
    {{"self", "super"},
     "there is no `self`: a model's members are plain names, as in `head = linear(4, 2)` "
     "and `head(x)`"},
    {{"import", "from", "torch", "nn", "F", "np", "numpy", "jax", "jnp", "math"},
     "layers and functions need no import or prefix: write `linear(4, 2)` or `relu(x)`. "
     "`import \"file.vt\"` reads a file of your own"},
    {{"range"}, "a range is written `for i in 0..n`, and `arange(n)` is a tensor"},
    {{"is"}, "write `x == none` or `x != none`"},
    {{"None"}, "write `none`"},
    {{"True", "False"}, "write `true` or `false`"},
    {{"assert", "raise"}, "`error(\"message\")` below an `if` stops the compilation"},
    {{"with"}, "there is no `with`: `stop_gradient(x)` takes the place of `no_grad`"},
    {{"cat", "concatenate"}, "write `concat([a, b], axis)`"}};

const Hints kMemberHints{
    {{"size"}, "write `x.shape`, or `x.shape[0]` for one axis"},
    {{"view", "reshape"}, "write `reshape(x, [rows, -1])`"},
    {{"permute", "transpose"}, "write `transpose(x, [0, 2, 1])`, with every axis"},
    {{"unsqueeze"}, "write `x[:, none]`"},
    {{"detach"}, "write `stop_gradient(x)`"},
    {{"backward", "grad"},
     "`train` takes the gradients, and `grad(scalar, x)` gives one as a value"},
    {{"masked_fill"}, "write `where(mask, value, x)`"}};

std::string findHint(const Hints &hints, std::string_view word) {
  for (const auto &[words, hint] : hints)
    if (std::ranges::count(words, word) > 0)
      return std::string(hint);
  return "";
}

} // namespace

std::string pythonHintFor(std::string_view word) { return findHint(kWordHints, word); }
std::string pythonHintForMember(std::string_view word) { return findHint(kMemberHints, word); }

} // namespace voltaic::lang
