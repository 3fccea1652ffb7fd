// Standardizing a weight changes nothing in real arithmetic, and spares int8 a large error.
#include "compiler/step/Standardize.h"

#include "compiler/ir/GraphPass.h"
#include "test/compiler/support/Graph.h"

#include <cmath>

namespace voltaic::testing {
namespace {

using reference::Precision;
using reference::Tensor;

/// The output and both gradients of a layer like GPT-2's last: one input is huge, and its weights
/// are nearly constant. The gradient of each row's outputs adds up to 0, as that of a softmax does.
struct OutputLayer : Graph {
  static constexpr int64_t kRows = 6, kInputs = 20, kOutputs = 90;

  OutputLayer(bool isStandardized, bool isInScan) {
    mlir::Value x = random({2, kRows, kInputs}, -1, 1);
    mlir::Value weight = random({kInputs, kOutputs}, -0.1, 0.1);
    mlir::Value seed = random({2, kRows, kOutputs}, -1, 1);
    for (int64_t row : llvm::seq(2 * kRows))
      arguments[0].values[row * kInputs] += 128;
    for (double &value : llvm::MutableArrayRef(arguments[1].values).take_front(kOutputs))
      value = static_cast<float>(value / 64 - 2);
    for (size_t index = 0; index < arguments[2].values.size(); index += 2)
      arguments[2].values[index] = -arguments[2].values[index + 1];

    mlir::Value y;
    if (isInScan) {
      vt::OpenScan open;
      open.length = 2;
      open.sequences = {x};
      open.items = {vt::placeholder(*this, vt::typeOf(x).clone({kRows, kInputs}))};
      open.outputs = {contract(weight, {2, 1}, open.items[0], {0, 2}, 2)};
      y = vt::closeScan(*this, open).getResult(0);
    } else {
      y = contract(x, {0, 1, 3}, weight, {3, 2}, 3);
    }
    vt::GradOp gradients = grad(y, seed, {x, weight});
    setResults({y, gradients.getResult(0), gradients.getResult(1)});
    vt::eraseDeadOps(function.front());
    function.walk([&](vt::ContractOp product) {
      product.setInt8(isInScan ? vt::Factor::Lhs : vt::Factor::Rhs);
      if (isStandardized)
        step::standardizeWeight(product);
    });
    transform("vt-autograd");
  }
};

double largestDifference(const Tensor &actual, const Tensor &exact) {
  double largest = 0;
  for (auto [got, wanted] : llvm::zip_equal(actual.values, exact.values))
    largest = std::isnan(got) ? INFINITY : std::max(largest, std::abs(got - wanted));
  return largest;
}

TEST(Standardize, KeepsTheValueAndTheGradientsAndCutsTheError) {
  for (bool isInScan : {false, true}) {
    OutputLayer plain(false, isInScan);
    OutputLayer standardized(true, isInScan);
    const std::vector<Tensor> exact = plain.run(Precision::Double);
    for (auto [actual, wanted] : llvm::zip_equal(standardized.run(Precision::Double), exact))
      EXPECT_LT(largestDifference(actual, wanted), 1e-9);
    for (size_t result : {0, 1})
      EXPECT_LT(4 * largestDifference(standardized.run()[result], exact[result]),
                largestDifference(plain.run()[result], exact[result]))
          << "result " << result;
  }
}

TEST(Standardize, LeavesAWeightOfZerosFinite) {
  OutputLayer layer(true, false);
  std::ranges::fill(layer.arguments[1].values, 0);
  const std::vector<Tensor> results = layer.run();
  EXPECT_EQ(largestDifference(results[0], Tensor::zeros(results[0].type)), 0);
  EXPECT_LT(largestDifference(results[2], layer.run(Precision::Double)[2]), 20);
}

} // namespace
} // namespace voltaic::testing
