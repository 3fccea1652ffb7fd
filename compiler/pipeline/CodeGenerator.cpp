#include "compiler/pipeline/CodeGenerator.h"

#include "compiler/pipeline/ObjectParts.h"
#include "compiler/target/cuda/Nvrtc.h"

namespace voltaic::pipeline {

CodeGenerator::CodeGenerator(const Options &options) : options(options) {
  report([](Progress &) {});
}

void CodeGenerator::startObjects(mlir::ModuleOp emitted, const schedule::Target &target) {
  std::vector<Job *> jobs;
  for (ObjectPart &part : splitIntoParts(emitted, target)) {
    if (!part.symbol.empty() && !startedSymbols.insert(part.symbol).second)
      continue;
    // Entry points hold every offset, so they change with any edit. Constants are only copied.
    Job &job =
        objectJobs.emplace_back(Job{nullptr, part.bytecode.size(),
                                    part.isKernel ? "kernel " + part.symbol : "", part.isKernel});
    job.generate = [this, part = std::move(part), &target] {
      std::unique_ptr<mlir::MLIRContext> context = takeContext();
      llvm::Expected<std::string> object = compilePart(part, target, *context);
      const std::scoped_lock lock(mutex);
      idleContexts.push_back(std::move(context));
      return object;
    };
    jobs.push_back(&job);
  }
  start(jobs);
}

llvm::Error CodeGenerator::startPtx(const std::string &source, int architecture) {
  llvm::Expected<std::string> nvrtc = identifyNvrtc(architecture);
  if (!nvrtc)
    return nvrtc.takeError();
  const PtxParts &parts = ptxParts.emplace(source);
  std::vector<Job *> jobs;
  auto add = [&](std::string_view kernel) {
    auto generate = [&parts, kernel, architecture]() -> llvm::Expected<std::string> {
      auto ptx = cuda::compileToPtx(parts.shared + std::string(kernel), architecture);
      if (!ptx)
        return ptx.takeError();
      return std::move(ptx->text);
    };
    jobs.push_back(&ptxJobs.emplace_back(
        Job{generate, kernel.size(),
            fmt::format("ptx {} {} {}", *nvrtc, digest(parts.shared), digest(kernel)),
            !kernel.empty()}));
  };
  add("");
  llvm::for_each(parts.kernels, add);
  start(jobs);
  return llvm::Error::success();
}

void CodeGenerator::start(llvm::ArrayRef<Job *> jobs) {
  std::vector<Job *> missing;
  size_t reused = 0;
  for (Job *job : jobs) {
    if (auto found =
            options.cache && !job->key.empty() ? options.cache->find(job->key) : std::nullopt) {
      job->result = std::move(*found);
      job->generate = nullptr;
      reused += job->isKernel;
    } else {
      missing.push_back(job);
    }
  }
  report([&](Progress &counts) {
    counts.reused += reused;
    counts.toGenerate += llvm::count_if(missing, [](const Job *job) { return job->isKernel; });
  });
  std::ranges::stable_sort(missing, std::greater(), &Job::size);
  for (Job *job : missing)
    job->done = pool.async([this, job] { run(*job); });
}

void CodeGenerator::run(Job &job) {
  if (isAbandoned)
    return;
  if (llvm::Error error = std::exchange(job.generate, nullptr)().moveInto(job.result)) {
    job.error = llvm::toString(std::move(error));
    isAbandoned = true;
    return;
  }
  if (options.cache && !job.key.empty())
    options.cache->keep(job.key, job.result);
  if (job.isKernel)
    report([](Progress &counts) { ++counts.generated; });
}

void CodeGenerator::report(llvm::function_ref<void(Progress &)> change) {
  const std::scoped_lock lock(mutex);
  change(progress);
  if (options.onProgress)
    options.onProgress(progress);
}

std::unique_ptr<mlir::MLIRContext> CodeGenerator::takeContext() {
  if (const std::scoped_lock lock(mutex); !idleContexts.empty()) {
    std::unique_ptr<mlir::MLIRContext> context = std::move(idleContexts.back());
    idleContexts.pop_back();
    return context;
  }
  return makeContext();
}

llvm::Error CodeGenerator::collect(std::deque<Job> &jobs, std::vector<std::string> &results) {
  for (Job &job : jobs) {
    // This throws what the job has thrown.
    if (job.done.valid())
      job.done.get();
    if (!job.error.empty())
      return llvm::createStringError(job.error);
    results.push_back(std::move(job.result));
  }
  return llvm::Error::success();
}

llvm::Expected<CodeGenerator::Generated> CodeGenerator::finish() {
  pool.wait();
  Generated generated;
  std::vector<std::string> ptx;
  if (llvm::Error error = collect(objectJobs, generated.objects))
    return std::move(error);
  if (llvm::Error error = collect(ptxJobs, ptx))
    return std::move(error);
  if (ptxParts)
    generated.ptx = ptxParts->join(ptx);
  return generated;
}

} // namespace voltaic::pipeline
