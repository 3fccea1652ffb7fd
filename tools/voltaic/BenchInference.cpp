#include "tools/voltaic/BenchInference.h"

#include "runtime/exec/Executor.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/KnownWeights.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Tune.h"

#include <nlohmann/json.hpp>

#include <chrono>

namespace voltaic::driver {
namespace {

/// Numbers are uniform in [0, 1), and ids stay 0, which every table has.
void fillInputs(rt::Call &call) {
  for (auto [index, port] : llvm::enumerate(call.entry().inputs))
    if (port->role == schema::Role::Input && port->type == schema::DType::F32)
      for (auto [element, value] : llvm::enumerate(call.input<float>(index)))
        value = static_cast<float>(rt::randomBits({}, element) >> 8) * 0x1p-24F;
}

/// The seconds that each call took, ascending.
std::vector<double> timeCalls(rt::Executor &executor, rt::Call &call, const BenchOptions &options) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kFewestCalls = 8;
  for (int64_t warmup = 0; warmup < options.warmupSteps; ++warmup)
    executor.run(call);
  std::vector<double> times;
  for (double total = 0; total < options.seconds || times.size() < kFewestCalls;) {
    const auto start = Clock::now();
    executor.run(call);
    total += times.emplace_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::ranges::sort(times);
  return times;
}

} // namespace

int benchInference(const Input &input, const BenchOptions &options) {
  if (isLibrary(input.file))
    rt::fail<rt::UsageError>("`--weights` needs a .vt file");
  if (input.kernelFlags.tunes)
    rt::fail<rt::UsageError>("`--tune` is for training steps, and `--weights` times inference");
  Session session(input);
  session.evaluate();
  if (!session.report())
    return kFailure;
  const LoweredProgram lowered =
      withEmbedded(session.select(options.selection.model), options.weights);
  session.report();
  const Placement placement = place(options.device.value_or(deviceOf(lowered)));
  const std::string &cpuTarget = options.selection.cpuTarget;
  const pipeline::Options target =
      withKernels({cpuTarget.empty() ? "native" : cpuTarget, placement.cudaArchitecture}, lowered,
                  input.kernelFlags, options.threads, input.json);
  const rt::Artifact artifact = compileCached(lowered, target, input.json);

  rt::ThreadPool pool(options.threads);
  rt::Executor executor(artifact, pool, placement.device);
  rt::Call call(artifact, schema::EntryKind::Predict);
  const int64_t rows = lowered.inferenceRows;
  call.set(schema::Role::LiveRows, static_cast<double>(rows));
  fillInputs(call);
  const std::vector<double> times = timeCalls(executor, call, options);
  const double median = times[times.size() / 2];
  const std::string hardware = executor.gpu() ? executor.deviceName() : artifact.variant().name;
  const double rate = static_cast<double>(rows) / median;
  if (input.json)
    printJson({{"model", lowered.program.model},
               {"device", executor.gpu() ? "cuda" : "cpu"},
               {executor.gpu() ? "gpu" : "variant", hardware},
               {"threads", pool.size()},
               {"rows", rows},
               {"batches", times.size()},
               {"ms_per_batch", median * 1e3},
               {"ms_min", times.front() * 1e3},
               {"rows_per_second", rate}});
  else
    print(fmt::format("{} infers on {}{}: the median of {} batches of {}\n"
                      "  {:.4g} ms a batch\n  {:.0f} rows a second\n",
                      lowered.program.model, hardware,
                      executor.gpu() ? "" : ", " + counted(pool.size(), "thread"), times.size(),
                      counted(rows, "row"), median * 1e3, rate));
  return kSuccess;
}

} // namespace voltaic::driver
