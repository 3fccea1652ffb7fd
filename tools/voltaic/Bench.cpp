// `bench` and `profile`.
#include "runtime/profile/Benchmark.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Tune.h"

#include <nlohmann/json.hpp>

#include <numeric>

namespace voltaic::driver {
namespace {

double median(std::span<const double> sample) {
  std::vector<double> sorted(sample.begin(), sample.end());
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

double mean(std::span<const double> sample) {
  return std::reduce(sample.begin(), sample.end()) / static_cast<double>(sample.size());
}

/// A program that is ready to be timed.
struct Subject {
  rt::Artifact artifact;
  schema::ProgramT program;
  std::optional<schema::Device> device;
  /// See `Placement::choice`.
  std::string choice;
};

void requireTraining(const schema::ProgramT &program) {
  if (!program.training)
    rt::fail("`{}` has no `train` statement for `{}`, so there is no step to time",
             program.source_name, program.model);
}

/// From a library or a script. Nothing if the script has errors, which have then been shown.
std::optional<Subject> prepare(const Input &input, const Selection &selection,
                               std::optional<schema::Device> device, int threads) {
  if (isLibrary(input.file)) {
    if (!selection.model.empty() || !selection.cpuTarget.empty() || input.kernelFlags.tunes ||
        input.kernelFlags.kernels != schema::Kernels::Voltaic)
      rt::fail<rt::UsageError>(
          "`--model`, `--cpu-target`, `--kernels` and `--tune` need a .vt file");
    const rt::Artifact artifact = rt::Artifact::load(input.file);
    requireTraining(*artifact.manifest().program);
    return Subject{artifact, rt::applySettings(artifact, input.settings), device, {}};
  }
  Session session(input);
  session.evaluate();
  if (!session.report())
    return std::nullopt;
  const LoweredProgram &lowered = session.select(selection.model);
  session.report();
  requireTraining(lowered.program);
  const Placement placement = place(device.value_or(deviceOf(lowered)));
  const pipeline::Options target = withKernels(
      {selection.cpuTarget.empty() ? "native" : selection.cpuTarget, placement.cudaArchitecture},
      lowered, input.kernelFlags, threads, input.json);
  return Subject{compileCached(lowered, target, input.json), lowered.program, placement.device,
                 placement.choice};
}

void measure(const Subject &subject, const BenchOptions &options, bool json) {
  const rt::Artifact &artifact = subject.artifact;
  rt::StepBenchmark benchmark(artifact, subject.program, options.threads, subject.device);
  const rt::Executor &executor = benchmark.executor();
  if (const std::string choice = subject.choice + executor.deviceChoice(); !choice.empty())
    fmt::print(stderr, "{}\n", choice);
  benchmark.run(options.warmupSteps);
  const int64_t warmupRows = benchmark.rowsDone();
  const int64_t warmupFlops = benchmark.flopsDone();
  const std::vector<double> times = benchmark.runFor(options.seconds);
  const double ceiling = benchmark.peakGflops();

  // Where steps differ in size, the median would hide the long ones.
  const bool stepsDiffer = subject.program.dataset->kind == schema::DatasetKind::Ragged ||
                           subject.program.dataset->dedup == schema::Dedup::Training;
  const auto typical = stepsDiffer ? mean : median;
  const double step = typical(times);
  const double early = typical(std::span(times).first(times.size() / 4));
  const double late = typical(std::span(times).last(times.size() / 4));
  const double rowsPerStep =
      static_cast<double>(benchmark.rowsDone() - warmupRows) / static_cast<double>(times.size());
  const int64_t flops = (benchmark.flopsDone() - warmupFlops) / std::ssize(times);
  const double gflops = static_cast<double>(flops) / step / 1e9;
  const bool onGpu = executor.gpu() != nullptr;
  const std::string hardware = onGpu ? executor.deviceName() : artifact.variant().name;
  const int threads = benchmark.pool().size();
  const bool usesOneDnn = artifact.manifest().kernels == schema::Kernels::OneDnn;
  if (json) {
    Json result{{"model", subject.program.model}, {"device", onGpu ? "cuda" : "cpu"}};
    result.update(onGpu ? Json{{"gpu", hardware}}
                        : Json{{"variant", hardware}, {"threads", threads}});
    result.update({{"kernels", usesOneDnn ? "onednn" : "voltaic"},
                   {"steps", times.size()},
                   {"ms_per_step", step * 1e3},
                   {"ms_min", std::ranges::min(times) * 1e3},
                   {"ms_early", early * 1e3},
                   {"ms_late", late * 1e3},
                   {"rows_per_second", rowsPerStep / step},
                   {"flops_per_step", flops},
                   {"gflops", gflops},
                   {"ceiling_gflops", ceiling},
                   {"ceiling_share", gflops / ceiling}});
    printJson(result);
    return;
  }
  print(fmt::format("{} on {}{}: the {} of {} steps\n"
                    "  {:.4g} ms a step (first quarter {:.4g}, last {:.4g})\n"
                    "  {:.0f} rows a second\n"
                    "  {:.1f} GFLOP/s, {:.0f}% of the {} of {:.1f}\n",
                    subject.program.model, hardware, onGpu ? "" : ", " + counted(threads, "thread"),
                    stepsDiffer ? "mean" : "median", times.size(), step * 1e3, early * 1e3,
                    late * 1e3, rowsPerStep / step, gflops, 100 * gflops / ceiling,
                    onGpu ? "nominal peak" : "FMA ceiling", ceiling));
  if (usesOneDnn)
    printLine("  with oneDNN, which does not promise the same bits");
}

} // namespace

int bench(const Input &input, const BenchOptions &options) {
  const std::optional<Subject> subject =
      prepare(input, options.selection, options.device, options.threads);
  if (!subject)
    return kFailure;
  measure(*subject, options, input.json);
  return kSuccess;
}

int profile(const Input &input, const Selection &selection, rt::ProfileOptions options) {
  const std::optional<Subject> subject = prepare(input, selection, options.device, options.threads);
  if (!subject)
    return kFailure;
  options.device = subject->device;
  rt::Profile result = rt::profile(subject->artifact, subject->program, options);
  if (!subject->choice.empty())
    result.deviceChoice = subject->choice;
  print(rt::describeProfile(result, input.json));
  return kSuccess;
}

} // namespace voltaic::driver
