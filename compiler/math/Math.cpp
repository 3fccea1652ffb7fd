// Exponentials, logarithms and the functions built on them.
#include "compiler/math/Math.h"

#include <limits>

namespace voltaic::reference {

namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kSmallestNormal = std::numeric_limits<float>::min();
constexpr int32_t kOneBits = std::bit_cast<int32_t>(1.0F);

/// A number held as an unevaluated sum, with about twice the precision.
struct Wide {
  Term high;
  Term low;
};

constexpr float kLn2 = 0.6931472F;
constexpr float kLn2Rest = -1.9046542e-09F;
/// The range of inputs whose exponential is a normal number.
constexpr float kExpLowest = -87.33654F;
constexpr float kExpHighest = 88.72283F;

/// x = n ln(2) + remainder, with |remainder| at most ln(2) / 2.
struct ExpArgument {
  /// The integer n, shifted to the place of an f32's exponent.
  Term exponentBits;
  Term remainder;
};

ExpArgument reduceForExp(Term x) {
  // Adding this rounds to an integer and leaves it in the low bits.
  constexpr float kRounder = 0x1.8p23F;
  Term rounded = fma(x, 1.442695F, kRounder);
  Term n = rounded - kRounder;
  return {shl(bitcast(rounded), 23), fma(n, -kLn2Rest, fma(n, -kLn2, x))};
}

/// Scales by adding to the exponent, so that no float operation can meet a subnormal.
Term bitsOfExp(const ExpArgument &argument) {
  Term power = polynomial(argument.remainder, {0.0013820743F, 0.008368676F, 0.041668266F,
                                               0.16666521F, 0.49999994F, 1.0F, 1.0F});
  return bitcast(power) + argument.exponentBits;
}

Term expm1NearZero(Term r) {
  Term tail = polynomial(r, {0.0013870646F, 0.008366259F, 0.041667435F, 0.16666546F, 0.49999997F});
  return fma(tail * r, r, r);
}

/// x = 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2).
struct LogArgument {
  Term exponent;
  Term mantissa;
};

LogArgument splitNormal(Term x) {
  Term bits = bitcast(x);
  Term exponent = sar(bits - std::bit_cast<int32_t>(0.70710677F), 23);
  return {convert(exponent), bitcast(bits - shl(exponent, 23))};
}

LogArgument split(Term x) {
  Term subnormal = lt(x, kSmallestNormal);
  auto [exponent, mantissa] = splitNormal(select(subnormal, x * 0x1p23F, x));
  return {exponent - select(subnormal, 23.0F, 0.0F), mantissa};
}

/// The logarithm of the split number, plus a small `correction`.
Term logOfParts(const LogArgument &argument, std::optional<Term> correction = std::nullopt) {
  Term f = argument.mantissa - 1.0F;
  Term tail = f * polynomial(f, {-0.07624563F, 0.12910962F, -0.13245289F, 0.14180936F, -0.16608667F,
                                 0.20002007F, -0.25001603F, 0.33333325F, -0.49999988F});
  Term logMantissa = correction ? fma(tail, f, *correction) + f : fma(tail, f, f);
  return fma(argument.exponent, kLn2, logMantissa);
}

/// `ordinary` where `x` is positive and finite, and otherwise the logarithm of `x`.
Term withLogSpecials(Term x, Term ordinary) {
  Term notPositive = select(eq(x, 0.0F), -kInfinity, kNan);
  Term positive = select(lt(x, kInfinity), ordinary, x);
  return select(le(x, 0.0F), notPositive, positive);
}

/// Returns the sum and its rounding error. It is exact if `large` is zero or at least as large as
/// `small`.
Wide exactSum(Term large, Term small) {
  Term sum = large + small;
  return {sum, (large - sum) + small};
}

Wide exactProduct(Term a, Term b) {
  Term product = a * b;
  return {product, fma(a, b, -product)};
}

/// log(m) = 2 (s + s^3/3 + s^5/5 + ...) with s = (m - 1) / (m + 1). `pow` multiplies the error by
/// up to 88, so the first two terms keep their rounding errors.
Wide wideLog(Term x) {
  auto [exponent, m] = split(x);
  Term numerator = m - 1.0F;
  Wide denominator = exactSum(1.0F, m);
  Term s = numerator / denominator.high;
  Term minusS = -s;
  Term sLow =
      fma(minusS, denominator.low, fma(minusS, denominator.high, numerator)) / denominator.high;

  constexpr float kThird = 0.33333334F;
  constexpr float kThirdRest = -9.934108e-09F;
  Wide square = exactProduct(s, s);
  Wide cube = exactProduct(square.high, s);
  Wide second = exactProduct(cube.high, kThird);
  Wide head = exactSum(s, second.high);
  Term low = fma(fma(square.low, s, cube.low), kThird, second.low);
  low = low + fma(sLow, square.high, sLow);
  Term series = polynomial(square.high, {0.11709756F, 0.14273547F, 0.20000076F, kThirdRest});
  low = fma(cube.high, series, low) + head.low;

  // This part of ln(2) has so few bits that its product with any exponent is exact.
  constexpr float kShortLn2 = 0x1.62e4p-1F;
  constexpr float kShortLn2Rest = 1.4286068e-06F;
  Term whole = exponent * kShortLn2;
  Wide sum = exactSum(whole, head.high * 2.0F);
  return exactSum(sum.high, fma(exponent, kShortLn2Rest, fma(low, 2.0F, sum.low)));
}

/// exp(y log(x)) for x >= 0.
Term powOfMagnitude(Term x, Term y) {
  Wide logarithm = wideLog(x);
  Wide z = exactProduct(y, withLogSpecials(x, logarithm.high));
  ExpArgument argument = reduceForExp(z.high);
  argument.remainder = argument.remainder + fma(y, logarithm.low, z.low);

  // Near the ends of the range the low part decides, so the result's own exponent is tested.
  Term bits = bitsOfExp(argument);
  Term result = select(lt(bits, std::bit_cast<int32_t>(kInfinity)), bitcast(bits), kInfinity);
  result = select(lt(bits, std::bit_cast<int32_t>(kSmallestNormal)), 0.0F, result);
  result = select(le(z.high, 89.0F), result, z.high + kInfinity);
  result = select(lt(z.high, -87.5F), 0.0F, result);
  return select(eq(x, 1.0F), 1.0F, result);
}

Term generalPow(Term x, Term y) {
  Term magnitude = powOfMagnitude(abs(x), y);
  Term half = y * 0.5F;
  Term odd = ne(floor(half), half);
  Term ofWhole = flipSign(magnitude, select(odd, bitcast(x), 0));
  Term negative = lt(x, 0.0F);
  Term ofFraction = select(negative & ne(x, -kInfinity), kNan, magnitude);
  return select(eq(floor(y), y), ofWhole, ofFraction);
}

struct SpecialPower {
  float exponent;
  Term (*form)(Term x);
};

Term square(Term x) { return x * x; }

constexpr SpecialPower kSpecialPowers[] = {
    {0.0F, [](Term) -> Term { return 1.0F; }},
    {1.0F, [](Term x) { return x; }},
    {2.0F, square},
    {3.0F, [](Term x) { return square(x) * x; }},
    {4.0F, [](Term x) { return square(square(x)); }},
    {-1.0F, [](Term x) { return 1.0F / x; }},
    {-2.0F, [](Term x) { return 1.0F / x / x; }},
    {0.5F, [](Term x) { return sqrt(x); }},
    {-0.5F, [](Term x) { return 1.0F / sqrt(x); }},
};

} // namespace

Term exp(Term x) {
  Term result = bitcast(bitsOfExp(reduceForExp(x)));
  Term infinityOrNan = x + kInfinity;
  result = select(le(x, kExpHighest), result, infinityOrNan);
  return select(lt(x, kExpLowest), 0.0F, result);
}

Term expm1(Term x) {
  // Below -18 the result rounds to -1.
  auto [exponentBits, remainder] = reduceForExp(select(lt(x, -18.0F), -18.0F, x));
  // 2^n may overflow where the result does not, so everything is halved first.
  Term scale = bitcast(exponentBits + std::bit_cast<int32_t>(0.5F));
  Term fraction = expm1NearZero(remainder);
  Term result = fma(scale, fraction, scale - 0.5F) * 2.0F;
  Term infinityOrNan = x + kInfinity;
  result = select(le(x, kExpHighest), result, infinityOrNan);
  return select(lt(abs(x), 0x1p-25F), x, result);
}

Term log(Term x) { return withLogSpecials(x, logOfParts(split(x))); }

Term log1p(Term x) {
  Term sum = x + 1.0F;
  Term lost = x - (sum - 1.0F);
  LogArgument argument = splitNormal(sum);
  Term result = withLogSpecials(sum, logOfParts(argument, lost / sum));
  return select(eq(x, 0.0F), x, result);
}

Term tanh(Term x) {
  // Beyond 10 the result rounds to 1.
  Term magnitude = abs(x);
  auto [exponentBits, remainder] =
      reduceForExp(select(lt(10.0F, magnitude), 10.0F, magnitude) * 2.0F);
  Term scale = bitcast(exponentBits + kOneBits);
  Term fraction = expm1NearZero(remainder);
  Term t = fma(scale, fraction, scale - 1.0F);
  Term result = t / (t + 2.0F);
  return flipSign(result, bitcast(x));
}

Term erf(Term x) {
  Term slope = polynomial(x * x, {7.806903e-05F, -0.0007997853F, 0.005187162F, -0.026853347F,
                                  0.11283579F, -0.37612626F, 0.12837917F});
  Term nearZero = fma(slope, x, x);

  // From 1 on, the fit is of log(1 - erf(x)). Beyond 4 the result rounds to 1.
  Term magnitude = abs(x);
  Term excess = select(lt(magnitude, 4.0F), magnitude, 4.0F) - 1.0F;
  Term logTail = polynomial(excess, {9.6969874e-05F, -0.0015061275F, 0.0094845295F, -0.041279294F,
                                     -0.8431687F, -2.638963F, -1.8496056F});
  Term far = 1.0F - bitcast(bitsOfExp(reduceForExp(logTail)));
  far = flipSign(far, bitcast(x));
  return select(le(1.0F, magnitude), far, nearZero);
}

// A special form applies by the exponent's value, also when that is only known at run time.
// Otherwise constant folding could change a result.
Term pow(Term x, Term y) {
  if (auto exponent = y.known()) {
    for (const SpecialPower &special : kSpecialPowers)
      if (exponent->asFloat() == special.exponent)
        return special.form(x);
    return generalPow(x, y);
  }
  Term result = generalPow(x, y);
  for (const SpecialPower &special : kSpecialPowers) {
    Term form = special.form(x);
    result = select(eq(y, special.exponent), form, result);
  }
  return result;
}

} // namespace voltaic::reference
