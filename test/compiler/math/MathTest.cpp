// The error bounds and special values of docs/numerics.md, on compiled code against libm's fp64.
#include "compiler/pipeline/Compile.h"
#include "runtime/backends/Open.h"
#include "test/compiler/support/Dice.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <mlir/Parser/Parser.h>

#include <cmath>

namespace voltaic::testing {
namespace {

using Limits = std::numeric_limits<float>;
constexpr float kInf = Limits::infinity();
constexpr size_t kBatch = 1 << 16;

/// One elementwise op of `x`, and perhaps of `y`, compiled for this machine.
class Compiled {
public:
  explicit Compiled(std::string_view op)
      : artifact(compile(op)), device(rt::openDevice(artifact, 1)), call(artifact, /*index=*/0U) {}

  std::span<float> x() { return call.input<float>(0); }
  std::span<float> y() { return call.input<float>(1); }
  std::span<const float> run() {
    device->run(call);
    return call.output<float>(0);
  }

private:
  static rt::Artifact compile(std::string_view op) {
    std::string source = fmt::format(R"(
      !t = tensor<{}xf32>
      func.func @infer(%x: !t {{vt.port = #vt.port<input>}}, %y: !t {{vt.port = #vt.port<input>}})
          -> (!t {{vt.port = #vt.port<prediction>}}) {{
        %result = vt.{} : !t
        return %result : !t
      }})",
                                     kBatch, op);
    auto context = pipeline::makeContext();
    auto module = mlir::parseSourceString<mlir::ModuleOp>(source, context.get());
    auto compiled = llvm::cantFail(pipeline::compile(*module, {}, {"native"}));
    return rt::Artifact::fromBytes(compiled.sharedObject, "test");
  }

  rt::Artifact artifact;
  std::unique_ptr<rt::Device> device;
  rt::Call call;
};

/// The error in units of the last place of `exact`. A NaN, an infinity or a zero that is wrong, if
/// only in its sign, is infinitely far off.
double ulpsOff(float actual, double exact, bool flushes) {
  if (std::isnan(exact) || std::isnan(actual))
    return std::isnan(exact) && std::isnan(actual) ? 0 : kInf;
  if (std::signbit(actual) != std::signbit(exact))
    return kInf;
  double size = std::abs(exact);
  if (exact == 0 || std::isinf(exact))
    return actual == exact ? 0 : kInf;
  if (flushes && actual == 0)
    return std::max(size - Limits::min(), 0.0) / Limits::denorm_min();
  if (flushes && !std::isnormal(actual) && !std::isinf(actual))
    return kInf;
  if (std::isinf(actual))
    return std::max(0x1p128 - size, 0.0) / 0x1p104;
  return std::abs(actual - exact) / std::ldexp(1, std::clamp(std::ilogb(exact), -126, 127) - 23);
}

constexpr float kEdges[] = {0.0F,
                            -0.0F,
                            1,
                            -1,
                            2,
                            -2,
                            3,
                            -3,
                            5,
                            -5,
                            0.3F,
                            -0.3F,
                            2.5F,
                            -2.5F,
                            -87.33654F,
                            -87.33655F,
                            88.72283F,
                            88.72284F,
                            Limits::denorm_min(),
                            Limits::min(),
                            Limits::max(),
                            -Limits::max(),
                            kInf,
                            -kInf,
                            Limits::quiet_NaN()};

/// `VOLTAIC_TEST_STRIDE=1` tries every f32, which takes a minute or two for each function.
uint64_t stride() {
  const char *wanted = std::getenv("VOLTAIC_TEST_STRIDE");
  return wanted ? std::stoull(wanted) : 1021;
}

struct Function {
  const char *name;
  double (*exact)(double);
  double ulps;
  bool flushes = false;
};

class Math : public ::testing::TestWithParam<Function> {};

TEST_P(Math, StaysWithinItsBound) {
  const Function &function = GetParam();
  Compiled compiled(fmt::format("{} %x", function.name));
  double worst = 0;
  auto check = [&] {
    for (auto [x, actual] : llvm::zip_equal(compiled.x(), compiled.run())) {
      double off = ulpsOff(actual, function.exact(x), function.flushes);
      ASSERT_LE(off, function.ulps) << fmt::format("{}({}) = {}", function.name, x, actual);
      worst = std::max(worst, off);
    }
  };
  llvm::copy(kEdges, compiled.x().begin());
  check();
  for (uint64_t bits = 0, step = stride(); bits <= UINT32_MAX && !HasFailure();) {
    for (float &x : compiled.x())
      x = std::bit_cast<float>(static_cast<uint32_t>(std::exchange(bits, bits + step)));
    check();
  }
  RecordProperty("worst_ulps", fmt::format("{:.3f}", worst));
}

INSTANTIATE_TEST_SUITE_P(
    Each, Math,
    ::testing::Values(Function{"exp", std::exp, 1, true}, Function{"expm1", std::expm1, 2},
                      Function{"log", std::log, 1}, Function{"log1p", std::log1p, 1},
                      Function{"tanh", std::tanh, 3}, Function{"erf", std::erf, 1},
                      Function{"sin", std::sin, 2}, Function{"cos", std::cos, 2}),
    [](const auto &info) { return info.param.name; });

constexpr double kPowUlps = 2;

double worstOfPow(Compiled &compiled, bool flushes) {
  double worst = 0;
  for (auto [x, y, actual] : llvm::zip_equal(compiled.x(), compiled.y(), compiled.run())) {
    double off = ulpsOff(actual, std::pow(double{x}, double{y}), flushes);
    if (off > std::max(worst, kPowUlps))
      ADD_FAILURE() << fmt::format("pow({}, {}) = {}, {} ULP off", x, y, actual, off);
    worst = std::max(worst, off);
  }
  return worst;
}

TEST(Pow, StaysWithinItsBoundUpToOverflowAndUnderflow) {
  Compiled compiled("pow %x, %y");
  Dice dice(1);
  double worst = 0;
  for (uint64_t done = 0; done < UINT32_MAX / 4 / stride(); done += kBatch) {
    for (auto [x, y] : llvm::zip_equal(compiled.x(), compiled.y())) {
      // The error of the logarithm weighs most for bases near 1 and results far from it.
      x = dice.oneIn(2) ? dice.uniform(0.5, 2)
                        : std::bit_cast<float>(static_cast<uint32_t>(dice.between(1, 0x7f7fffff)));
      y = static_cast<float>(dice.uniform(-90, 90) / std::log(double{x}));
      if (dice.oneIn(4) && std::abs(y) > 5) {
        x = -x;
        y = std::round(y);
      }
    }
    worst = std::max(worst, worstOfPow(compiled, /*flushes=*/true));
  }
  EXPECT_LE(worst, kPowUlps);
  RecordProperty("worst_ulps", fmt::format("{:.3f}", worst));
}

TEST(Pow, StaysWithinItsBoundForTheExponentsWithShortForms) {
  Compiled compiled("pow %x, %y");
  Dice dice(1);
  for (auto [x, y] : llvm::zip_equal(compiled.x(), compiled.y())) {
    x = std::ldexp(dice.uniform(-2, 2), static_cast<int>(dice.between(-140, 126)));
    y = dice.pick({0.0F, 1.0F, 2.0F, 3.0F, 4.0F, -1.0F, -2.0F, 0.5F, -0.5F});
  }
  double worst = worstOfPow(compiled, /*flushes=*/false);
  EXPECT_LE(worst, kPowUlps);
  RecordProperty("worst_ulps", fmt::format("{:.3f}", worst));
}

TEST(Pow, HasTheSpecialValuesOfC) {
  Compiled compiled("pow %x, %y");
  size_t next = 0;
  for (float x : kEdges)
    for (float y : kEdges)
      if (std::fpclassify(static_cast<float>(std::pow(double{x}, double{y}))) != FP_SUBNORMAL) {
        compiled.x()[next] = x;
        compiled.y()[next++] = y;
      }
  EXPECT_LE(worstOfPow(compiled, /*flushes=*/true), kPowUlps);
}

} // namespace
} // namespace voltaic::testing
