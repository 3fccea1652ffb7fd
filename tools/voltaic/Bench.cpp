#include "runtime/train/Benchmark.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Output.h"

#include <nlohmann/json.hpp>

namespace voltaic::driver {
namespace {

double median(std::span<const double> sample) {
  std::vector<double> sorted(sample.begin(), sample.end());
  std::ranges::sort(sorted);
  return (sorted[(sorted.size() - 1) / 2] + sorted[sorted.size() / 2]) / 2;
}

/// The seconds that each step took.
std::vector<double> timeSteps(rt::StepBenchmark &benchmark, double seconds) {
  constexpr size_t kFewestSteps = 8;
  constexpr size_t kMostSteps = 5'000'000;
  std::vector<double> times;
  double spent = 0;
  while (times.size() < kFewestSteps || (spent < seconds && times.size() < kMostSteps))
    spent += times.emplace_back(benchmark.run(1).front());
  return times;
}

int measure(const rt::Artifact &artifact, const schema::ProgramT &program,
            const BenchOptions &options, bool json) {
  rt::StepBenchmark benchmark(artifact, program, options.threads);
  benchmark.run(options.warmupSteps);
  const int64_t warmupRows = benchmark.rowsDone();
  const std::vector<double> times = timeSteps(benchmark, options.seconds);
  const double ceiling = rt::measureFmaCeiling(benchmark.pool());

  const double step = median(times);
  const double early = median(std::span(times).first(times.size() / 4));
  const double late = median(std::span(times).last(times.size() / 4));
  const double rowsPerStep =
      static_cast<double>(benchmark.rowsDone() - warmupRows) / static_cast<double>(times.size());
  const int64_t flops = flopsPerStep(artifact.manifest());
  const double gflops = static_cast<double>(flops) / step / 1e9;
  if (json) {
    printJson({{"model", program.model},
               {"variant", artifact.variant().name},
               {"threads", benchmark.pool().size()},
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
    return kSuccess;
  }
  print(fmt::format("{} on {}, {}: the median of {} steps\n"
                    "  {:.4g} ms a step (first quarter {:.4g}, last {:.4g})\n"
                    "  {:.0f} rows a second\n"
                    "  {:.1f} GFLOP/s, {:.0f}% of the FMA ceiling of {:.1f}\n",
                    program.model, artifact.variant().name,
                    counted(benchmark.pool().size(), "thread"), times.size(), step * 1e3,
                    early * 1e3, late * 1e3, rowsPerStep / step, gflops, 100 * gflops / ceiling,
                    ceiling));
  return kSuccess;
}

void requireTraining(const schema::ProgramT &program) {
  if (!program.training)
    rt::fail("`{}` has no `train` statement for `{}`, so there is no step to time",
             program.source_name, program.model);
}

} // namespace

int bench(const Input &input, const BenchOptions &options) {
  const Selection &selection = options.selection;
  if (isLibrary(input.file)) {
    if (!selection.model.empty() || !selection.cpuTarget.empty())
      rt::fail<rt::UsageError>("`--model` and `--cpu-target` need a .vt file");
    const rt::Artifact artifact = rt::Artifact::load(input.file);
    requireTraining(*artifact.manifest().program);
    return measure(artifact, rt::applySettings(artifact, input.settings), options, input.json);
  }
  Session session(input);
  session.evaluate();
  if (!session.report())
    return kFailure;
  const LoweredProgram &lowered = session.select(selection.model);
  session.report();
  requireTraining(lowered.program);
  const artifact::Options target{selection.cpuTarget.empty() ? "native" : selection.cpuTarget};
  return measure(compileCached(lowered, target, input.json), lowered.program, options, input.json);
}

} // namespace voltaic::driver
