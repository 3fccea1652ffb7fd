#include "runtime/backends/cuda/KnownAnswerCheck.h"

#include "runtime/abi/KnownAnswers.h"
#include "runtime/backends/cuda/GpuDevice.h"
#include "runtime/support/CheckedUnpack.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Processor.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <sys/stat.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <fstream>
#include <functional>
#include <mutex>
#include <set>

namespace voltaic::rt::cuda {
namespace {

namespace fs = std::filesystem;

std::string digestOf(std::string_view bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

/// The driver tells only which CUDA it supports, and many of its releases share that. So its
/// library's file stands for the release, as in `libcuda.so.580.65.06`.
std::string describeDriverFile() {
  Dl_info library{};
  struct stat file{};
  if (dladdr(reinterpret_cast<void *>(driver().cuInit), &library) == 0 ||
      stat(library.dli_fname, &file) != 0)
    return {};
  std::error_code absent;
  return fmt::format("{} {} {}", fs::canonical(library.dli_fname, absent).filename().string(),
                     file.st_size, file.st_mtime);
}

std::string describeCard(const Gpu &gpu) {
  Uuid uuid{};
  check(driver().cuDeviceGetUuid(&uuid, gpu.handle), "describe itself");
  return fmt::format("{} {} {} {} {}", gpu.name, gpu.architecture, fmt::join(uuid.bytes, "."),
                     gpu.driverVersion, describeDriverFile());
}

/// `program` names all that `checkCard` runs.
void runCheck(const Gpu &gpu, std::string_view program, bool useCache,
              const std::function<void(Context &)> &checkCard) {
  // The results of this process's checks count even where the cache cannot be written.
  static std::mutex mutex;
  static std::set<fs::path> passes;
  static std::string failure;
  const std::lock_guard lock(mutex);
  if (!failure.empty())
    throw WrongAnswer(failure);
  const fs::path cache = cacheFolder("gpu-passes");
  const fs::path folder = cache / digestOf(describeCard(gpu));
  const fs::path pass = folder / (VOLTAIC_VERSION "-" + digestOf(program));
  const bool hasCache = !cache.empty();
  std::error_code ignored;
  if (useCache && (passes.contains(pass) || (hasCache && fs::is_regular_file(pass, ignored))))
    return;

  try {
    resetFloatingPointMode();
    Context context(gpu);
    checkCard(context);
  } catch (const WrongAnswer &error) {
    if (hasCache)
      fs::remove_all(folder, ignored);
    failure = fmt::format("{} fails the known-answer check: {}; train on the CPU, or try "
                          "another driver or card",
                          gpu.name, error.what());
    throw WrongAnswer(failure);
  }
  passes.insert(pass);
  if (hasCache) {
    fs::create_directories(folder, ignored);
    const std::ofstream empty(pass);
  }
}

bool isWhole(const schema::KnownAnswersT &known) {
  if (!known.program || !known.program->gpu || known.trials.empty() ||
      known.program->entries.size() != known.trials.size() ||
      known.program->gpu->entries.size() != known.trials.size())
    return false;
  return std::ranges::equal(
      known.trials, known.program->entries, [](const auto &trial, const auto &entry) {
        return trial->inputs.size() == entry->inputs.size() &&
               trial->digests.size() == entry->outputs.size() &&
               std::ranges::none_of(trial->inputs,
                                    [](const auto &input) { return input->words.empty(); });
      });
}

} // namespace

void checkKnownAnswers(std::string_view knownAnswers, bool useCache) {
  runCheck(requireGpu(), knownAnswers, useCache, [&](Context &context) {
    const auto known = checkedUnpack<schema::KnownAnswers>(
        schema::inflateKnownAnswers(knownAnswers), schema::VerifyKnownAnswersBuffer);
    if (!isWhole(known))
      fail<DeviceError>("the library's known answers are damaged; compile or copy it again");
    Module module(known.program->gpu->ptx, context.gpu());
    for (size_t entry = 0; entry < known.trials.size(); ++entry)
      checkEntry(known, entry, module, context);
    checkFeedKernels(module, context);
  });
}

void checkKnownAnswers(const Artifact &artifact) {
  const Gpu gpu = requireGpuFor(artifact);
  const schema::GpuCodeT &code = *artifact.manifest().gpu;
  if (!code.known_answers.empty())
    return checkKnownAnswers(
        {reinterpret_cast<const char *>(code.known_answers.data()), code.known_answers.size()},
        /*useCache=*/true);
  runCheck(gpu, code.ptx, /*useCache=*/true, [&](Context &context) {
    Module module(code.ptx, context.gpu());
    checkFeedKernels(module, context);
    checkAgainstCpu(artifact);
  });
}

} // namespace voltaic::rt::cuda
