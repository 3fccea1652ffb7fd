// Irregular test inputs that a script and a test can both make.
#pragma once

#include "test/compiler/frontend/Harness.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::frontend::test {

inline const std::string kWave = "fn wave(shape, phase=0)\n"
                                 "    i = reshape(arange(_product(shape)), shape)\n"
                                 "    return sin(0.125 * (i * i % 97) + phase)\n";

inline Numbers wave(int count, double phase = 0) {
  Numbers values;
  for (int i = 0; i < count; ++i)
    values.push_back(std::sin(0.125 * (i * i % 97) + phase));
  return values;
}

/// The weights of `layer`, under `f.`, and `result`, which is `expression` with the layer as `f`.
inline Tensors applyLayer(const std::string &layer, const std::string &expression) {
  return Machine(fmt::format("{}model m\n    f = {}\n    result = state({})\n"
                             "    fn forward(x)\n        return x\nsave m as \"w\"\n",
                             kWave, layer, expression))
      .state;
}

/// Compares the slope of `expression` along one direction of `x` with a central difference.
inline void expectRightSlope(const std::string &expression, const std::string &shape,
                             const std::string &definitions = "") {
  std::string script = fmt::format("{0}{3}\nfn score(x)\n    y = {1}\n"
                                   "    return sum(y * wave(y.shape, 2))\n"
                                   "at = wave({2})\nalong = wave({2}, 1)\n",
                                   kWave, expression, shape, definitions);
  Numbers difference =
      compute("(score(at + 0.002 * along) - score(at - 0.002 * along)) / 0.004", script);
  EXPECT_GT(std::abs(difference.front()), 0.01) << expression;
  // Rounding each score to f32 leaves about 1e-6 / 0.004.
  EXPECT_THAT(compute("sum(grad(score(at), at) * along)", script), near(difference, 2e-3))
      << expression;
}

} // namespace voltaic::frontend::test
