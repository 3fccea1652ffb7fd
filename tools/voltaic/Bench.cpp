// `bench` and `profile`.
#include "compiler/driver/compile/Specialize.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

/// A program that is ready to be timed.
struct Benchmark {
  rt::Artifact artifact;
  schema::ProgramT program;
  std::optional<schema::Device> device;
  /// Says why `device auto` chose the CPU before compiling, if it did.
  std::string deviceChoice = {};
};

void requireTraining(const schema::ProgramT &program) {
  if (!program.training)
    rt::fail("`{}` has no `train` statement for `{}`, so there is no step to time",
             program.source_name, program.model);
}

Benchmark compileBenchmark(const LoweredProgram &lowered, const TargetOptions &target,
                           const Log &log) {
  const Placement placement = place(target.device.value_or(deviceOf(lowered)));
  return {compileToRun(lowered, target, placement, log), lowered.program, placement.device,
          placement.choice};
}

/// Loads a library, or compiles a script.
Benchmark trainingBenchmark(const Flags &flags, const TargetOptions &target) {
  if (!isLibrary(flags.file)) {
    CompilationUnit unit = flags.readScript();
    const LoweredProgram &lowered = unit.lowerModel(flags.model, flags.log());
    requireTraining(lowered.program);
    return compileBenchmark(lowered, target, flags.log());
  }
  if (!flags.model.empty() || !target.cpuTarget.empty() || target.tunes ||
      target.kernels != schema::Kernels::Voltaic)
    rt::fail<rt::UsageError>("`--model`, `--cpu-target`, `--kernels` and `--tune` need a .vt file");
  const rt::Artifact artifact = rt::Artifact::load(flags.file);
  requireTraining(*artifact.manifest().program);
  return {artifact, rt::applySettings(artifact, flags.settings), target.device};
}

BenchOptions benchOptions(const Flags &flags, const Benchmark &benchmark) {
  return {flags.target.threads, benchmark.device, flags.bench.warmupSteps, flags.bench.seconds};
}

std::string hardwareOf(const Timing &timing) {
  return timing.hardware + (timing.onGpu ? "" : ", " + counted(timing.threads, "thread"));
}

Json jsonHeader(const std::string &model, const Timing &timing) {
  return {{"model", model},
          {"device", timing.onGpu ? "cuda" : "cpu"},
          {timing.onGpu ? "gpu" : "variant", timing.hardware}};
}

void benchTraining(const Flags &flags) {
  const Benchmark benchmark = trainingBenchmark(flags, flags.target);
  const StepTiming timing =
      timeTraining(benchmark.artifact, benchmark.program, benchOptions(flags, benchmark));
  if (const std::string choice = benchmark.deviceChoice + timing.deviceChoice; !choice.empty())
    flags.log().note("{}", choice);
  const bool usesOneDnn = benchmark.artifact.manifest().kernels == schema::Kernels::OneDnn;
  if (flags.json) {
    Json result = jsonHeader(benchmark.program.model, timing);
    if (!timing.onGpu)
      result["threads"] = timing.threads;
    result.update({{"kernels", usesOneDnn ? "onednn" : "voltaic"},
                   {"steps", timing.count},
                   {"ms_per_step", timing.typical * 1e3},
                   {"ms_min", timing.fastest * 1e3},
                   {"ms_early", timing.early * 1e3},
                   {"ms_late", timing.late * 1e3},
                   {"rows_per_second", timing.rowsPerSecond},
                   {"flops_per_step", timing.flopsPerStep},
                   {"gflops", timing.gflops},
                   {"ceiling_gflops", timing.peakGflops},
                   {"ceiling_share", timing.gflops / timing.peakGflops}});
    return printJson(result);
  }
  printLine("{} on {}: the {} of {} steps", benchmark.program.model, hardwareOf(timing),
            timing.usesMean ? "mean" : "median", timing.count);
  printLine("  {:.4g} ms a step (first quarter {:.4g}, last {:.4g})", timing.typical * 1e3,
            timing.early * 1e3, timing.late * 1e3);
  printLine("  {:.0f} rows a second", timing.rowsPerSecond);
  printLine("  {:.1f} GFLOP/s, {:.0f}% of the {} of {:.1f}", timing.gflops,
            100 * timing.gflops / timing.peakGflops, timing.onGpu ? "nominal peak" : "FMA ceiling",
            timing.peakGflops);
  if (usesOneDnn)
    printLine("  with oneDNN, which does not promise the same bits");
}

void benchInference(const Flags &flags) {
  if (isLibrary(flags.file))
    rt::fail<rt::UsageError>("`--weights` needs a .vt file");
  if (flags.target.tunes)
    rt::fail<rt::UsageError>("`--tune` is for training steps, and `--weights` times inference");
  CompilationUnit unit = flags.readScript();
  const LoweredProgram lowered =
      withEmbedded(unit.lowerModel(flags.model, flags.log()), flags.weights);
  const Benchmark benchmark = compileBenchmark(lowered, flags.target, flags.log());
  const int64_t rows = lowered.inferenceRows;
  const Timing timing = timeInference(benchmark.artifact, rows, benchOptions(flags, benchmark));
  if (flags.json) {
    Json result = jsonHeader(lowered.program.model, timing);
    result.update({{"threads", timing.threads},
                   {"rows", rows},
                   {"batches", timing.count},
                   {"ms_per_batch", timing.typical * 1e3},
                   {"ms_min", timing.fastest * 1e3},
                   {"rows_per_second", timing.rowsPerSecond}});
    return printJson(result);
  }
  printLine("{} infers on {}: the median of {} batches of {}", lowered.program.model,
            hardwareOf(timing), timing.count, counted(rows, "row"));
  printLine("  {:.4g} ms a batch\n  {:.0f} rows a second", timing.typical * 1e3,
            timing.rowsPerSecond);
}

} // namespace

void benchCommand(const Flags &flags) {
  flags.weights.empty() ? benchTraining(flags) : benchInference(flags);
}

void profileCommand(const Flags &flags) {
  rt::ProfileOptions options = flags.profile;
  TargetOptions target = flags.target;
  target.threads = options.threads;
  target.device = options.device;
  const Benchmark benchmark = trainingBenchmark(flags, target);
  options.device = benchmark.device;
  rt::Profile profile = rt::profile(benchmark.artifact, benchmark.program, options);
  if (!benchmark.deviceChoice.empty())
    profile.deviceChoice = benchmark.deviceChoice;
  print(rt::describeProfile(profile, flags.json));
}

} // namespace voltaic::cli
