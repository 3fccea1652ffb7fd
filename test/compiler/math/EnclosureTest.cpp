#include "compiler/math/Enclosure.h"
#include "compiler/math/Composites.h"
#include "test/compiler/support/Dice.h"

#include <gtest/gtest.h>

#include <cmath>

namespace voltaic::testing {
namespace {

using reference::DType;
using reference::Enclosure;
using reference::Scalar;

Scalar awkwardFloat(Dice &dice) {
  using Float = std::numeric_limits<float>;
  const std::array sizes{
      0.0F,         Float::denorm_min(), Float::min(),      1e-20F, 0.5F, 1.0F, 2.0F, 3.0F, 1e20F,
      Float::max(), Float::infinity(),   Float::quiet_NaN()};
  return std::copysign(sizes[dice.below(sizes.size())], dice.below(2) == 0 ? 1.0F : -1.0F);
}

TEST(Enclosures, HoldEveryResultOfValuesInside) {
  using enum vt::Elementwise;
  Dice dice(1);
  for (auto [kind, arity] : {std::pair(Add, 2),
                             {Sub, 2},
                             {Mul, 2},
                             {Div, 2},
                             {Fma, 3},
                             {Sqrt, 1},
                             {Neg, 1},
                             {Abs, 1},
                             {Floor, 1},
                             {Eq, 2},
                             {Ne, 2},
                             {Lt, 2},
                             {Le, 2},
                             {Max, 2},
                             {Min, 2},
                             {GatedMul, 2},
                             {Pow, 2},
                             {Tanh, 1}})
    for (int trial = 0; trial < 300; ++trial) {
      llvm::SmallVector<Scalar> values;
      llvm::SmallVector<Enclosure> operands;
      for (int operand = 0; operand < arity; ++operand) {
        operands.emplace_back(values.emplace_back(awkwardFloat(dice)));
        for (int64_t more = dice.below(3); more > 0; --more)
          operands.back().add(awkwardFloat(dice));
      }
      const bool isSquare = arity > 1 && dice.below(4) == 0;
      if (isSquare)
        std::tie(values[1], operands[1]) = std::pair(values[0], operands[0]);
      const Scalar result = reference::applyElementwise(kind, values);
      ASSERT_TRUE(enclose(kind, operands, result.element, isSquare).contains(result))
          << stringifyElementwise(kind).str() << " in trial " << trial;
    }
}

TEST(Enclosures, KeepTheSignOfZero) {
  const std::array factors{Enclosure(0.0F), Enclosure(-5.0F, -0.0F)};
  EXPECT_EQ(enclose(vt::Elementwise::Mul, factors, DType::F32).only(), Scalar(-0.0F));
}

} // namespace
} // namespace voltaic::testing
