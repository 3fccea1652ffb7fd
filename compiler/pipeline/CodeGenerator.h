// Turns emitted kernels into machine code and PTX on all cores, unless the cache has them.
#pragma once

#include "compiler/pipeline/Compile.h"
#include "compiler/pipeline/PtxParts.h"

#include <llvm/ADT/StringSet.h>
#include <llvm/Support/ThreadPool.h>

#include <atomic>
#include <deque>
#include <mutex>

namespace voltaic::pipeline {

/// The `start` functions leave the work to other threads, so the caller can plan the next target.
class CodeGenerator {
public:
  /// It uses the cache and the observer of `options`, which must outlive it.
  explicit CodeGenerator(const Options &options);
  ~CodeGenerator() { isAbandoned = true; }

  /// Consumes a module that has been through `cpu::emitKernels`.
  void startObjects(mlir::ModuleOp emitted, const schedule::Target &target);
  llvm::Error startPtx(const std::string &source, int architecture);

  struct Generated {
    std::vector<std::string> objects;
    std::string ptx;
  };
  llvm::Expected<Generated> finish();

private:
  struct Job {
    std::function<llvm::Expected<std::string>()> generate;
    /// The size of its input, by which long jobs start first.
    size_t size = 0;
    /// It is empty if the result is not worth caching.
    std::string key = {};
    bool isKernel = false;
    std::string result = {}, error = {};
    std::shared_future<void> done = {};
  };

  void start(llvm::ArrayRef<Job *> jobs);
  void run(Job &job);
  void report(llvm::function_ref<void(Progress &)> change);
  std::unique_ptr<mlir::MLIRContext> takeContext();
  static llvm::Error collect(std::deque<Job> &jobs, std::vector<std::string> &results);

  const Options &options;
  std::deque<Job> objectJobs, ptxJobs;
  /// Several variants may have one kernel or constant.
  llvm::StringSet<> startedSymbols;
  std::optional<PtxParts> ptxParts;
  std::atomic<bool> isAbandoned = false;

  std::mutex mutex;
  Progress progress;
  std::vector<std::unique_ptr<mlir::MLIRContext>> idleContexts;
  /// The pool is declared last, so that its threads end before the other members are destroyed.
  llvm::DefaultThreadPool pool;
};

} // namespace voltaic::pipeline
