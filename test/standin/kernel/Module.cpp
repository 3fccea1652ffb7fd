#include "test/standin/kernel/Module.h"

#include "test/standin/Failure.h"
#include "test/standin/Settings.h"

#include <xxhash.h>

#include <dlfcn.h>

namespace voltaic::standin {
namespace {

constexpr size_t kMaxParameterBytes = 4096;
/// About what it takes to compile one kernel of a model for speed, on an AMD EPYC.
constexpr int kMillisecondsUntilOptimised = 1000;

std::string exportOf(const KernelDeclaration &kernel) {
  return fmt::format("\nSTANDIN_EXPORT({}, {})", kernel.name, kernel.launchBounds);
}

const KernelInfo *find(void *library, const std::string &name) {
  return static_cast<const KernelInfo *>(dlsym(library, ("standin_" + name).c_str()));
}

size_t packedBytes(std::span<const Parameter> parameters) {
  size_t bytes = 0;
  for (const Parameter &parameter : parameters)
    bytes += -bytes % parameter.alignment + parameter.bytes;
  return bytes;
}

} // namespace

Kernel::Kernel(KernelDeclaration declared, const std::string &moduleSource, void *library)
    : declaration(std::move(declared)), moduleSource(moduleSource), info(find(library, name())),
      turn(XXH32(name().data(), name().size(), moduleSource.size())),
      timeUntilOptimised(std::chrono::milliseconds(
          numberSetting("OPTIMIZE_AFTER_MS").value_or(kMillisecondsUntilOptimised))) {
  if (const size_t bytes = packedBytes(parameters()); bytes > kMaxParameterBytes)
    fail(kInvalidPtx, "the parameters of `{}` take {} bytes, and the limit is {}", name(), bytes,
         kMaxParameterBytes);
}

void Kernel::noteTimeSpent(std::chrono::nanoseconds time) {
  timeUntilOptimised -= time;
  if (isOptimised || timeUntilOptimised.count() > 0)
    return;
  info = find(compileAndLoad(moduleSource + exportOf(declaration), Compile::ForSpeed), name());
  isOptimised = true;
}

Module::Module(std::string_view cudaSource) : source(withoutUnrolling(cudaSource)) {
  const std::vector<KernelDeclaration> declarations = findKernels(source);
  std::string exports;
  for (const KernelDeclaration &declaration : declarations)
    exports += exportOf(declaration);
  void *library = compileAndLoad(source + exports, Compile::Quickly);
  for (const KernelDeclaration &declaration : declarations)
    loadedKernels.emplace_back(declaration, source, library);
}

} // namespace voltaic::standin
