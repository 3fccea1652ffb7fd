// A module's kernels, as host code.
#pragma once

#include "test/standin/kernel/Abi.h"
#include "test/standin/kernel/HostCompiler.h"
#include "test/standin/kernel/Source.h"

#include <chrono>
#include <list>
#include <span>

namespace voltaic::standin {

/// It starts unoptimised, and is compiled again for speed once it has run for about as long as
/// that takes. Most kernels of a test never do.
class Kernel {
public:
  /// `moduleSource` must outlive it.
  Kernel(KernelDeclaration declaration, const std::string &moduleSource, void *library);

  const std::string &name() const { return declaration.name; }
  std::span<const Parameter> parameters() const { return {info->parameters, info->parameterCount}; }
  /// From `__launch_bounds__`, or 0.
  unsigned mostThreads() const { return info->mostThreads; }
  void runThread(void *const *arguments) const { info->run(arguments); }

  /// Changes with each launch, and starts at different numbers for the kernels of a module.
  uint64_t nextTurn() { return turn++; }
  /// To be called between blocks.
  void noteTimeSpent(std::chrono::nanoseconds time);

private:
  KernelDeclaration declaration;
  const std::string &moduleSource;
  const KernelInfo *info;
  uint64_t turn;
  std::chrono::nanoseconds timeUntilOptimised;
  bool isOptimised = false;
};

class Module {
public:
  explicit Module(std::string_view cudaSource);
  Module(const Module &) = delete;
  Module &operator=(const Module &) = delete;

  std::list<Kernel> &kernels() { return loadedKernels; }

private:
  std::string source;
  std::list<Kernel> loadedKernels;
};

} // namespace voltaic::standin
