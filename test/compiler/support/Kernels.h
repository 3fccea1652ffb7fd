// The fixture of the tests that compare generated kernels with the interpreter.
#pragma once

#include "compiler/pipeline/Compile.h"
#include "test/compiler/support/Harness.h"
#include "test/compiler/support/RandomGraph.h"

#include <mlir/Parser/Parser.h>

#include <random>

namespace voltaic::testing {

class Kernels : public ::testing::Test {
protected:
  /// `VOLTAIC_TEST_SEEDS=N` tries N seeds in place of the usual few.
  static uint64_t seedsToTry(uint64_t usual) {
    const char *wanted = std::getenv("VOLTAIC_TEST_SEEDS");
    return wanted ? std::stoull(wanted) : usual;
  }

  void checkRandomGraphs(uint64_t usualSeeds, const RandomGraphOptions &options) {
    const bool wanted = seedsToTry(0) > 0;
    for (uint64_t seed : llvm::seq(seedsToTry(usualSeeds))) {
      if (wanted)
        fmt::print(stderr, "seed {}\r", seed);
      RandomGraph graph = makeRandomGraph(*context, seed, options);
      mlir::ModuleOp module = *graph.module;
      EXPECT_TRUE(deviceGivesBits(module, graph.arguments, interpret(module, graph.arguments),
                                  wanted ? Coverage::Every : Coverage::Some))
          << "seed " << seed;
    }
  }

  /// Runs `source` on random floats. A scalar integer is `live`, and the others are small ids.
  /// `rewrite` comes after the interpreter has run.
  ::testing::AssertionResult check(const std::string &source, int live = 0,
                                   llvm::function_ref<void(mlir::ModuleOp)> rewrite = nullptr) {
    constexpr int kIds = 7;
    auto module = mlir::parseSourceString<mlir::ModuleOp>(source, context.get());
    if (!module)
      return ::testing::AssertionFailure() << "cannot parse " << source;
    std::vector<reference::Tensor> arguments;
    for (mlir::Type type : (*module->getOps<mlir::func::FuncOp>().begin()).getArgumentTypes()) {
      reference::Tensor &tensor = arguments.emplace_back(reference::Tensor::zeros(type));
      for (double &value : tensor.values) {
        if (tensor.type.getElementType().isF32())
          value = static_cast<double>(random() >> 8) * 0x1p-23 - 1;
        else
          value = tensor.type.getRank() == 0 ? live : static_cast<int>(random() % kIds) - 1;
      }
    }
    std::vector<reference::Tensor> expected = interpret(*module, arguments);
    if (rewrite)
      rewrite(*module);
    return deviceGivesBits(*module, arguments, expected) << "\n" << source;
  }

  std::unique_ptr<mlir::MLIRContext> context = pipeline::makeContext();
  std::mt19937 random;
};

} // namespace voltaic::testing
