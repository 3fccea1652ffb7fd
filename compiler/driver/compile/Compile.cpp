#include "compiler/driver/compile/Compile.h"

#include "compiler/driver/compile/Cache.h"
#include "compiler/pipeline/Manifest.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"

#include <llvm/ADT/ScopeExit.h>

#include <malloc.h>

namespace voltaic::driver {
namespace {

std::string statusOf(const pipeline::Progress &progress) {
  return progress.toGenerate + progress.reused == 0
             ? "planning"
             : fmt::format("generating kernels: {} of {}", progress.generated, progress.toGenerate);
}

rt::Artifact compileAndLoad(const LoweredProgram &lowered, pipeline::Options options,
                            const Log &log) {
  if (options.cudaArchitecture != 0)
    options.knownAnswers = cachedKnownAnswers(options.cudaArchitecture);
  std::optional<pipeline::Progress> latest;
  options.onProgress = [&](const pipeline::Progress &progress) {
    if (!std::exchange(latest, progress))
      log.progress("compiling {}", lowered.program.model);
  };
  rt::Artifact artifact = rt::Artifact::fromBytes(
      compileLibrary(*lowered.graph, lowered.program, options, log).sharedObject,
      lowered.program.source_name);
  if (latest)
    log.progress("generated {}, and took {} from the cache",
                 rt::counted(static_cast<int64_t>(latest->generated), "kernel"), latest->reused);
  // The C library would keep what the compiler has freed, and tensors are not allocated from there.
  malloc_trim(0);
  return artifact;
}

} // namespace

pipeline::Artifact compileLibrary(mlir::ModuleOp graph, const schema::ProgramT &program,
                                  pipeline::Options options, const Log &log) {
  options.cache = &userCache();
  bool isShown = false;
  if (!log.quiet && rt::stderrIsTerminal())
    // The cursor returns to the start of the line, so that a warning replaces the status.
    options.onProgress = [&, other = options.onProgress](const pipeline::Progress &progress) {
      if (other)
        other(progress);
      log.stream << fmt::format("\033[K{}\r", statusOf(progress)) << std::flush;
      isShown = true;
    };
  const llvm::scope_exit clear([&] { log.stream << (isShown ? "\033[K" : "") << std::flush; });
  return orThrow(pipeline::compile(graph, program, options));
}

rt::Artifact compileToRun(const LoweredProgram &lowered, const TargetOptions &options,
                          const Placement &placement, const Log &log) {
  pipeline::Options target = pipelineOptions(lowered, options, placement.cudaArchitecture, log);
  const rt::Artifact compiled = compileAndLoad(lowered, target, log);
  if (target.cudaArchitecture != 0 && lowered.program.memory == 0)
    target.gpuFreeBytes = budgetIfShort(compiled.manifest());
  return target.gpuFreeBytes == 0 ? compiled : compileAndLoad(lowered, target, log);
}

schema::ManifestT manifestOf(const LoweredProgram &lowered) {
  schema::ManifestT manifest;
  pipeline::describeState(*lowered.graph, manifest);
  return manifest;
}

schema::ManifestT manifestForDeviceOf(const LoweredProgram &lowered) {
  pipeline::Options target;
  if (deviceOf(lowered) != schema::Device::Cpu)
    target.cudaArchitecture = pipeline::kDefaultCudaArchitecture;
  return orThrow(pipeline::describe(*lowered.graph, lowered.program, target));
}

} // namespace voltaic::driver
