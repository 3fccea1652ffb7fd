// Sine and cosine of any f32, by Payne and Hanek's reduction in 32-bit integers.
#include "compiler/math/Math.h"

#include <array>

namespace voltaic::reference {

namespace {

/// An angle as whole quarter turns and a remainder of at most pi/4 either way.
struct Angle {
  Term quarters;
  Term remainder;
};

/// The upper word of the unsigned 64-bit product.
Term multiplyHigh(Term a, Term b) {
  Term aHigh = shr(a, 16);
  Term aLow = a & 0xFFFF;
  Term bHigh = shr(b, 16);
  Term bLow = b & 0xFFFF;
  Term first = shr(aLow * bLow, 16);
  first = first + aLow * bHigh;
  Term second = aHigh * bLow;
  second = second + (first & 0xFFFF);
  Term high = aHigh * bHigh;
  high = high + shr(first, 16);
  return high + shr(second, 16);
}

/// Returns 96 bits of 2/pi, beginning `start` bits into the table.
llvm::SmallVector<Term, 3> bitsOfTwoOverPi(Term start) {
  constexpr std::array<uint32_t, 8> kWords = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                              0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
  llvm::SmallVector<Term, 4> words(kWords.begin(), kWords.begin() + 4);
  for (int first = 1; first <= 4; ++first) {
    Term reached = le(32 * first, start);
    for (auto [index, word] : llvm::enumerate(words))
      word = select(reached, kWords[first + index], word);
  }
  // A shift takes its count modulo 32, so shifting by 32 - start needs two steps.
  Term rest = start ^ 31;
  llvm::SmallVector<Term, 3> window;
  for (int index = 0; index < 3; ++index) {
    Term upper = shl(words[index], start);
    window.push_back(upper | shr(shr(words[index + 1], 1), rest));
  }
  return window;
}

Angle reduce(Term magnitude) {
  // Bits of 2/pi before the window add whole turns, and those after it are too small to matter.
  Term bits = bitcast(magnitude);
  Term mantissa = (bits & 0x7FFFFF) | 0x800000;
  auto window = bitsOfTwoOverPi(shr(bits, 23) - 120);

  // Quarter turns in fixed point: 2 whole bits and 30 + 32 of fraction.
  Term carried = multiplyHigh(mantissa, window[2]);
  Term low = mantissa * window[1] + carried;
  Term signedLow = low ^ 0x80000000U;
  Term high = select(lt(signedLow, carried ^ 0x80000000U), 1, 0);
  high = high + multiplyHigh(mantissa, window[1]);
  high = high + mantissa * window[0];

  Term quarters = shr(high + (1 << 29), 30);
  Term fraction = high - shl(quarters, 30);
  Term head = convert(fraction);
  Term lost = convert(fraction - convert(head));
  Term tail = fma(convert(shr(low, 1)), 0x1p-31F, lost);
  constexpr float kUnit = 1.5707964F * 0x1p-30F;
  constexpr float kUnitRest = -4.371139e-08F * 0x1p-30F;
  Term remainder = fma(head, kUnit, fma(head, kUnitRest, tail * kUnit));

  Term small = lt(magnitude, 0.7853982F);
  // Multiplying by zero turns an infinity into NaN.
  return {select(small, 0, quarters), fma(magnitude, 0.0F, select(small, magnitude, remainder))};
}

Term sineOf(const Angle &angle) {
  Term r = angle.remainder;
  Term square = r * r;
  Term sine = fma(polynomial(square, {-0.00019518285F, 0.008332189F, -0.16666655F}) * square, r, r);
  Term cosine = polynomial(square, {2.4432562e-05F, -0.0013887311F, 0.041666646F, -0.5F, 1.0F});
  Term value = select(eq(angle.quarters & 1, 0), sine, cosine);
  return flipSign(value, shl(angle.quarters, 30));
}

} // namespace

Term sin(Term x) {
  Term ofMagnitude = sineOf(reduce(abs(x)));
  return flipSign(ofMagnitude, bitcast(x));
}

Term cos(Term x) {
  auto [quarters, remainder] = reduce(abs(x));
  return sineOf({quarters + 1, remainder});
}

} // namespace voltaic::reference
