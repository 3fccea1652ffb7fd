// The fixture of the tests that check both a GPU's plan and its bits.
#pragma once

#include "compiler/pipeline/Compile.h"
#include "compiler/target/cpu/Machine.h"
#include "compiler/target/cuda/Emit.h"
#include "compiler/tiling/Passes.h"
#include "test/compiler/support/Kernels.h"
#include "test/compiler/support/OnGpu.h"

#include <regex>

namespace voltaic::testing {

class PlannedKernels : public Kernels {
protected:
  /// The stand-in's PTX is the CUDA C++, of which this keeps the generated part.
  schema::GpuCodeT planOf(const std::string &source, const cuda::GpuTarget &gpu = tinyGpu()) {
    auto module = mlir::parseSourceString<mlir::ModuleOp>(source, context.get());
    takeChunks(*module);
    auto targets = llvm::cantFail(cpu::selectTargets("native"));
    schema::GpuCodeT code = std::move(
        *llvm::cantFail(pipeline::compileVariants(*module, {}, targets, gpu)).manifest.gpu);
    code.ptx.erase(0, code.ptx.find(cuda::deviceCode()) + cuda::deviceCode().size());
    return code;
  }

  /// These plans are slow on the stand-in, so they run on one card and in one order.
  ::testing::AssertionResult checkOnTinyGpu(const std::string &source, int live = 0) {
    auto module = mlir::parseSourceString<mlir::ModuleOp>(source, context.get());
    std::vector<reference::Tensor> arguments;
    for (mlir::Type type : (*module->getOps<mlir::func::FuncOp>().begin()).getArgumentTypes()) {
      reference::Tensor &tensor = arguments.emplace_back(reference::Tensor::zeros(type));
      for (double &value : tensor.values)
        value =
            tensor.type.getRank() == 0 ? live : static_cast<double>(random() >> 8) * 0x1p-23 - 1;
    }
    const std::vector<reference::Tensor> expected = interpret(*module, arguments);
    takeChunks(*module);
    auto compiled = llvm::cantFail(pipeline::compileVariants(
        *module, {}, llvm::cantFail(cpu::selectTargets("native")), tinyGpu()));
    setenv("VOLTAIC_STANDIN_ORDER", "shuffle", /*overwrite=*/1);
    auto artifact = rt::Artifact::fromBytes(compiled.sharedObject, "test");
    std::string difference =
        findDifference(artifact, *module, arguments, expected, schema::Device::Cuda, 1);
    return difference.empty() ? ::testing::AssertionSuccess()
                              : ::testing::AssertionFailure() << difference << "\n"
                                                              << source;
  }

  /// Unless this is 0, the batch is compiled in chunks of so many rows.
  int64_t rowsInChunk = 0;

private:
  void takeChunks(mlir::ModuleOp module) const {
    if (rowsInChunk > 0)
      tiling::chunkBatch(*module.getOps<mlir::func::FuncOp>().begin(), rowsInChunk);
  }
};

/// Spells out `IN` and `OUT`, the attributes of the ports.
inline std::string withPorts(const std::string &source) {
  return std::regex_replace(
      std::regex_replace(source, std::regex("\\bIN\\b"), "{vt.port = #vt.port<input>}"),
      std::regex("\\bOUT\\b"), "{vt.port = #vt.port<prediction>}");
}

/// The most elements that a kernel can reach through one tensor.
inline int64_t largestTensorOf(const schema::GpuCodeT &code) {
  const std::regex size("Tensor<[a-z ]+, ([0-9]+)>");
  int64_t largest = 0;
  for (std::sregex_iterator found(code.ptx.begin(), code.ptx.end(), size), end; found != end;
       ++found)
    largest = std::max<int64_t>(largest, std::stoll((*found)[1]));
  return largest;
}

} // namespace voltaic::testing
