// From a graph, as the front end leaves it, to a loadable shared object.
#pragma once

#include "compiler/pipeline/CodeCache.h"
#include "compiler/pipeline/GraphHash.h"
#include "compiler/schedule/Target.h"
#include "compiler/target/cuda/GpuTarget.h"
#include "compiler/tiling/Budget.h"
#include "schema/manifest_generated.h"

#include <llvm/Support/Error.h>
#include <mlir/IR/BuiltinOps.h>

#include <functional>
#include <memory>
#include <string>

namespace voltaic::pipeline {

/// The points at which `--emit` can print the program. The last three branch off after `Opt`.
enum class Stage { Graph, Grad, Opt, Schedule, Kernels, Llvm, Asm, GpuSchedule, Cuda, Ptx };

/// The compute capability of an RTX 40-series GPU.
inline constexpr int kDefaultCudaArchitecture = 89;

/// How far a compilation has come, in kernels. Each target adds its own once it is planned.
struct Progress {
  size_t reused = 0;
  size_t toGenerate = 0;
  size_t generated = 0;
};

struct Options {
  /// `portable`, `native`, or a name that `schedule::findTarget` knows.
  std::string cpuTarget = "portable";
  /// The compute capability for which PTX is embedded too, such as 89; or 0 for none.
  int cudaArchitecture = 0;
  schema::Kernels kernels = schema::Kernels::Voltaic;
  /// The variant that has been measured, and the best tactic for each of its launch sites.
  std::string tunedVariant = {};
  std::vector<uint8_t> tactics = {};
  /// The GPU's free memory, which is the budget of a program that states none; or 0 if unknown.
  int64_t gpuFreeBytes = 0;
  /// The result of `compileKnownAnswers`, to embed beside the PTX. The caller caches it.
  std::string_view knownAnswers = {};
  /// Keeps the code of whole libraries and of single kernels. It changes no byte of the result.
  CodeCache *cache = nullptr;
  /// It is called when planning begins, and then as the counts change, by one thread at a time. If
  /// the cache has the whole library's code, it is never called.
  std::function<void(const Progress &)> onProgress = nullptr;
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

struct GpuPlan {
  mlir::OwningOpRef<mlir::ModuleOp> module;
  cuda::GpuTarget target;
  tiling::Strategies strategies;
};

/// A context with every dialect that the pipeline uses.
std::unique_ptr<mlir::MLIRContext> makeContext();

// None of these changes `graph`. An error's message is ready to show to the user.

llvm::Expected<Artifact> compile(mlir::ModuleOp graph, const schema::ProgramT &program,
                                 const Options &options);

/// Compiles for any description of a processor, so that tests can try ones that no flag selects.
/// `targets` must have one architecture and distinct names. The runtime takes the first it can run.
llvm::Expected<Artifact> compileVariants(mlir::ModuleOp graph, const schema::ProgramT &program,
                                         llvm::ArrayRef<schedule::Target> targets,
                                         const std::optional<cuda::GpuTarget> &gpuTarget = {});

/// The cache's key for the code of a library. It leaves out what only the manifest holds, such as
/// the source text, its lines, the seed, the length of training and a constant rate.
llvm::Expected<std::string> libraryKey(mlir::ModuleOp graph, const schema::ProgramT &program,
                                       const Options &options);

/// Names the architecture and this machine's NVRTC, for the cache's keys. It is empty for 0.
llvm::Expected<std::string> identifyNvrtc(int architecture);

/// The manifest that `compile` would embed, less its hashes and launches. This generates no code.
llvm::Expected<schema::ManifestT> describe(mlir::ModuleOp graph, const schema::ProgramT &program,
                                           const Options &options);

/// A copy of `graph` with its gradients spelled out, and nothing simplified.
llvm::Expected<mlir::OwningOpRef<mlir::ModuleOp>> differentiate(mlir::ModuleOp graph);

/// Plans one variant: the tuned one if there is one, or else the one that runs on every processor.
llvm::Expected<Plan> planForCpu(mlir::ModuleOp graph, const Options &options,
                                const schema::ProgramT &program = {});

/// Plans for the typical card of that compute capability.
llvm::Expected<GpuPlan> planForGpu(mlir::ModuleOp graph, int architecture,
                                   const schema::ProgramT &program = {});

llvm::Expected<std::string> printStage(mlir::ModuleOp graph, Stage stage, const Options &options,
                                       const schema::ProgramT &program = {});

/// The variants that `options` selects on this machine, such as `x86-64-v4+x86-64-v3`.
llvm::Expected<std::string> resolveTarget(mlir::ModuleOp graph, const Options &options);

} // namespace voltaic::pipeline
