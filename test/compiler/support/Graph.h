// A function under test, with values for its arguments.
#pragma once

#include "compiler/autograd/Passes.h"
#include "compiler/reference/Interpreter.h"
#include "compiler/transforms/Passes.h"
#include "test/compiler/support/Dice.h"
#include "test/compiler/support/Difference.h"
#include "test/compiler/support/RandomGraph.h"

#include <gtest/gtest.h>
#include <mlir/IR/Verifier.h>
#include <mlir/Pass/PassRegistry.h>

#include <limits>
#include <stdexcept>

namespace voltaic::testing {

inline constexpr float kInf = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

inline mlir::MLIRContext &sharedContext() {
  static mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  if (!context.getLoadedDialect<vt::VtDialect>()) {
    context.loadDialect<vt::VtDialect>();
    vt::registerDifferentiationPasses();
    vt::registerOptimizationPasses();
  }
  return context;
}

/// New ops go before the `return`, so the function is valid at any time.
class Graph : public vt::GraphBuilder {
public:
  Graph() : GraphBuilder(mlir::UnknownLoc::get(&sharedContext()), &sharedContext()) {
    module = mlir::ModuleOp::create(getLoc());
    setInsertionPointToEnd(module->getBody());
    function = mlir::func::FuncOp::create(*this, "test", getFunctionType({}, {}));
    setInsertionPointToEnd(function.addEntryBlock());
    setInsertionPoint(mlir::func::ReturnOp::create(*this));
  }

  Graph(uint64_t seed, const RandomGraphOptions &options) : Graph() {
    RandomGraph random = makeRandomGraph(sharedContext(), seed, options);
    module = std::move(random.module);
    function = random.function;
    arguments = std::move(random.arguments);
    setInsertionPoint(function.front().getTerminator());
  }

  mlir::Value argument(mlir::Type element, llvm::ArrayRef<int64_t> shape,
                       std::vector<double> values) {
    arguments.push_back({mlir::RankedTensorType::get(shape, element), std::move(values)});
    return function.front().addArgument(arguments.back().type, getLoc());
  }
  mlir::Value floats(llvm::ArrayRef<int64_t> shape, std::vector<double> values) {
    return argument(getF32Type(), shape, std::move(values));
  }
  mlir::Value floats(llvm::ArrayRef<double> values) { return floats(std::ssize(values), values); }
  mlir::Value integer(int32_t value) { return argument(getI32Type(), {}, {1.0 * value}); }
  mlir::Value random(llvm::ArrayRef<int64_t> shape, double low = -2, double high = 2) {
    std::vector<double> values(llvm::product_of(shape));
    for (double &value : values)
      value = dice.uniform(low, high);
    return floats(shape, std::move(values));
  }

  vt::GradOp grad(mlir::Value output, mlir::Value seed, mlir::ValueRange inputs) {
    return vt::GradOp::create(*this, inputs.getTypes(), output, seed, inputs);
  }

  mlir::ValueRange results() { return function.front().getTerminator()->getOperands(); }
  void setResults(mlir::ValueRange values) {
    function.front().getTerminator()->setOperands(values);
    function.removeResAttrsAttr();
    function.setType(getFunctionType(function.front().getArgumentTypes(), results().getTypes()));
  }

  /// Runs passes, named as for `voltaic-opt`.
  void transform(llvm::StringRef pipeline) {
    mlir::PassManager passes(getContext());
    if (failed(mlir::verify(*module)) || failed(mlir::parsePassPipeline(pipeline, passes)) ||
        failed(passes.run(*module)))
      throw std::runtime_error("cannot run " + pipeline.str());
  }

  std::vector<reference::Tensor> run(reference::Precision precision = {}) {
    auto values = reference::run(function, arguments, precision);
    if (!values)
      throw std::runtime_error(llvm::toString(values.takeError()));
    return std::move(*values);
  }

  /// The elements of `value`, which becomes the only result.
  std::vector<double> evaluate(mlir::Value value) {
    setResults(value);
    transform("vt-autograd");
    return run().front().values;
  }

  mlir::OwningOpRef<mlir::ModuleOp> module;
  mlir::func::FuncOp function;
  std::vector<reference::Tensor> arguments;

private:
  Dice dice{1};
};

inline ::testing::AssertionResult sameBits(llvm::ArrayRef<reference::Tensor> actual,
                                           llvm::ArrayRef<reference::Tensor> expected) {
  if (actual.size() != expected.size())
    return ::testing::AssertionFailure() << "the numbers of results differ";
  for (auto [index, a, b] : llvm::enumerate(actual, expected))
    if (std::string difference = describeDifference(a, b); !difference.empty())
      return ::testing::AssertionFailure() << "result " << index << ": " << difference;
  return ::testing::AssertionSuccess();
}

} // namespace voltaic::testing
