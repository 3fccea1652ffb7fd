#include "compiler/driver/compile/Compile.h"

#include "compiler/driver/compile/Cache.h"

#include <llvm/ADT/StringExtras.h>

namespace voltaic::driver {
namespace {

rt::Artifact compileCached(const LoweredProgram &lowered, pipeline::Options options,
                           const Log &log) {
  const std::string library = cached(libraryKey(lowered, options), [&] {
    log.progress("compiling {}", lowered.program.model);
    if (options.cudaArchitecture != 0)
      options.knownAnswers = cachedKnownAnswers(options.cudaArchitecture);
    return orThrow(pipeline::compile(*lowered.graph, lowered.program, options)).sharedObject;
  });
  return rt::Artifact::fromBytes(library, lowered.program.source_name);
}

} // namespace

std::string libraryKey(const LoweredProgram &lowered, const pipeline::Options &options) {
  flatbuffers::FlatBufferBuilder program;
  program.Finish(schema::Program::Pack(program, &lowered.program));
  return fmt::format("library {} {} {} {} {} {} {}", orThrow(pipeline::resolveTarget(options)),
                     gpuKeyOf(options.cudaArchitecture), options.gpuFreeBytes,
                     fmt::underlying(options.kernels), llvm::toHex(options.tactics),
                     pipeline::hashGraph(*lowered.graph, pipeline::HashScope::Library),
                     digest(llvm::toStringRef({program.GetBufferPointer(), program.GetSize()})));
}

rt::Artifact compileToRun(const LoweredProgram &lowered, const TargetOptions &options,
                          const Placement &placement, const Log &log) {
  pipeline::Options target = pipelineOptions(lowered, options, placement.cudaArchitecture, log);
  const rt::Artifact compiled = compileCached(lowered, target, log);
  if (target.cudaArchitecture != 0 && lowered.program.memory == 0)
    target.gpuFreeBytes = budgetIfShort(compiled.manifest());
  return target.gpuFreeBytes == 0 ? compiled : compileCached(lowered, target, log);
}

schema::ManifestT manifestOf(const LoweredProgram &lowered) {
  return orThrow(pipeline::describe(*lowered.graph, lowered.program, {}));
}

schema::ManifestT manifestForDeviceOf(const LoweredProgram &lowered) {
  pipeline::Options target;
  if (deviceOf(lowered) != schema::Device::Cpu)
    target.cudaArchitecture = pipeline::kDefaultCudaArchitecture;
  return orThrow(pipeline::describe(*lowered.graph, lowered.program, target));
}

} // namespace voltaic::driver
