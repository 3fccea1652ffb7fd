// From a graph, as the front end leaves it, to a loadable shared object.
#pragma once

#include "compiler/pipeline/GraphHash.h"
#include "compiler/schedule/Target.h"
#include "compiler/tiling/Budget.h"
#include "schema/manifest_generated.h"

#include <llvm/Support/Error.h>
#include <mlir/IR/BuiltinOps.h>

#include <memory>
#include <string>

namespace voltaic::pipeline {

/// The points of the pipeline that can be printed, in order. The GPU's branch off after `Opt`.
enum class Stage { Graph, Grad, Opt, Schedule, Kernels, Llvm, Asm, Cuda, Ptx };

/// That of an RTX 40-series card.
inline constexpr int kDefaultCudaArchitecture = 89;

struct Options {
  /// `portable`, `native`, `x86-64-v3`, `x86-64-v4` or `aarch64`.
  std::string cpuTarget = "portable";
  /// The compute capability for which PTX is embedded too, such as 89; or 0 for none.
  int cudaArchitecture = 0;
  schema::Kernels kernels = schema::Kernels::Voltaic;
  /// The variant that has been measured, and the best tactic for each of its launch sites.
  std::string tunedVariant = {};
  std::vector<uint8_t> tactics = {};
  /// If not 0: the GPU's memory budget, for a program that has none.
  int64_t gpuFreeBytes = 0;
  /// What `compileKnownAnswers` gives for the architecture, if the caller has that at hand.
  std::string_view knownAnswers = {};
};

struct Artifact {
  std::string sharedObject;
  schema::ManifestT manifest;
};

struct Plan {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  schedule::Target target;
  tiling::Strategies strategies;
};

/// A context with every dialect that the pipeline uses.
std::unique_ptr<mlir::MLIRContext> makeContext();

// None of these changes `graph`. An error's message is ready to show to the user.

llvm::Expected<Artifact> compile(mlir::ModuleOp graph, const schema::ProgramT &program,
                                 const Options &options);

/// The manifest that `compile` would embed, less the launches, without generating code.
llvm::Expected<schema::ManifestT> describe(mlir::ModuleOp graph, const schema::ProgramT &program,
                                           const Options &options);

/// A copy of `graph` with its gradients spelled out, and nothing simplified.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> differentiate(mlir::ModuleOp graph);

/// Of several variants, the one that is tuned, or else the one that runs on every processor.
llvm::Expected<Plan> planForCpu(mlir::ModuleOp graph, const Options &options,
                                const schema::ProgramT &program = {});

llvm::Expected<std::string> printStage(mlir::ModuleOp graph, Stage stage, const Options &options,
                                       const schema::ProgramT &program = {});

/// The variants that `options` selects on this machine, such as `x86-64-v4+x86-64-v3`.
llvm::Expected<std::string> resolveTarget(const Options &options);

} // namespace voltaic::pipeline
