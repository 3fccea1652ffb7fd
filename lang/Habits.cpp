#include "lang/Habits.h"

#include <algorithm>
#include <initializer_list>

namespace voltaic::lang {
namespace {

bool isOneOf(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

} // namespace

std::string_view adviceOnWord(std::string_view word) {
  if (isOneOf(word, {"def", "function"}))
    return "a function starts with `fn`";
  if (word == "lambda")
    return "there is no `lambda`: define the function with `fn` on a line above";
  if (word == "class")
    return "write `model name(arguments)`, with its members and `fn forward(x)` below it";
  if (isOneOf(word, {"self", "super"}))
    return "there is no `self`: a model's members are plain names, as in `head = linear(4, 2)` "
           "and `head(x)`";
  if (isOneOf(word, {"import", "from", "torch", "nn", "F", "np", "numpy", "jax", "jnp", "math"}))
    return "layers and functions need no import or prefix: write `linear(4, 2)` or `relu(x)`. "
           "`import \"file.vt\"` reads a file of your own";
  if (word == "range")
    return "a range is written `for i in 0..n`, and `arange(n)` is a tensor";
  if (word == "is")
    return "write `x == none` or `x != none`";
  if (word == "None")
    return "write `none`";
  if (isOneOf(word, {"True", "False"}))
    return "write `true` or `false`";
  if (isOneOf(word, {"assert", "raise"}))
    return "`error(\"message\")` below an `if` stops the compilation";
  if (word == "with")
    return "there is no `with`: `stop_gradient(x)` takes the place of `no_grad`";
  if (isOneOf(word, {"cat", "concatenate"}))
    return "write `concat([a, b], axis)`";
  return "";
}

std::string_view adviceOnTensorMember(std::string_view word) {
  if (word == "size")
    return "write `x.shape`, or `x.shape[0]` for one axis";
  if (isOneOf(word, {"view", "reshape"}))
    return "write `reshape(x, [rows, -1])`";
  if (isOneOf(word, {"permute", "transpose"}))
    return "write `transpose(x, [0, 2, 1])`, with every axis";
  if (word == "unsqueeze")
    return "write `x[:, none]`";
  if (word == "detach")
    return "write `stop_gradient(x)`";
  if (isOneOf(word, {"backward", "grad"}))
    return "`train` takes the gradients, and `grad(scalar, x)` gives one as a value";
  if (word == "masked_fill")
    return "write `where(mask, value, x)`";
  return "";
}

} // namespace voltaic::lang
