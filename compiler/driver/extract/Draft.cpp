#include "compiler/driver/extract/Draft.h"

#include "runtime/support/Console.h"
#include "runtime/support/Error.h"

#include <cmath>

namespace voltaic::extract {
namespace {

/// GGUF's settings are f32, whose 1e-5 would show seventeen digits as a double.
std::string literalOf(double number) {
  const bool isFloat = std::abs(number) < 1e30 && static_cast<float>(number) == number;
  return isFloat ? fmt::format("{}", static_cast<float>(number)) : fmt::format("{}", number);
}

std::string literalOf(const std::string &text) {
  std::string literal;
  for (const char character : text) {
    constexpr std::string_view kSpecial = "\"\\\n\r", kEscaped = "\"\\nr";
    const size_t special = kSpecial.find(character);
    literal +=
        special == kSpecial.npos ? std::string{character} : std::string{'\\', kEscaped[special]};
  }
  return '"' + literal + '"';
}

} // namespace

void Draft::set(std::string_view variable, std::string_view value, std::string_view comment) {
  variables +=
      fmt::format("{} = {}{}{}\n", variable, value, comment.empty() ? "" : "    # ", comment);
}

void Draft::setNumber(std::string_view variable, double value) { set(variable, literalOf(value)); }

void Draft::guess(std::string_view variable, std::string_view value) {
  set(variable, value, "a guess");
  guesses.push_back(fmt::format("{} = {}", variable, value));
}

void Draft::addActivation(const std::string &name) {
  constexpr const char *kTanhGelu = "gelu(x, approximate=true)";
  static const std::map<std::string, std::string> known{{"gelu", "gelu(x)"},
                                                        {"gelu_fast", kTanhGelu},
                                                        {"gelu_new", kTanhGelu},
                                                        {"gelu_pytorch_tanh", kTanhGelu},
                                                        {"relu", "relu(x)"},
                                                        {"silu", "silu(x)"},
                                                        {"swish", "silu(x)"},
                                                        {"gelu_tanh", kTanhGelu},
                                                        {"leaky_relu", "leaky_relu(x)"},
                                                        {"elu", "elu(x)"},
                                                        {"sigmoid", "sigmoid(x)"},
                                                        {"tanh", "tanh(x)"}};
  if (!known.contains(name))
    rt::fail("its activation {} is not known", rt::excerpt(name));
  add(fmt::format("fn activate(x)\n    return {}\n", known.at(name)));
}

std::string Draft::script(const std::string &weightsFile) const {
  return fmt::format(
      "# The {} of a weights file, as `voltaic extract` has found it. Import this to "
      "use `net`.\nweights_file = {}\n{}{}\nload net as weights_file\n",
      architecture, literalOf(weightsFile), variables, sections);
}

} // namespace voltaic::extract
