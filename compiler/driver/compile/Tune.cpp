// Turns the user's choice of target into the pipeline's options, and tunes the kernels if asked.
#include "compiler/driver/compile/Cache.h"
#include "compiler/driver/compile/Compile.h"
#include "compiler/target/cpu/Tactic.h"
#include "runtime/profile/Benchmark.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Processor.h"

#include <map>

namespace voltaic::driver {
namespace {

using Tactics = std::vector<uint8_t>;

/// The candidates are timed in alternation, since a machine's speed drifts.
constexpr int kRounds = 3;
constexpr double kSecondsInRound = 0.1;
/// A smaller relative gain than this is as likely to be noise.
constexpr double kMinGain = 0.03;

class Tuner {
public:
  Tuner(const LoweredProgram &lowered, pipeline::Options target, int threads, const Log &log)
      : lowered(lowered), target(std::move(target)), threads(threads), log(log) {}

  Tactics run() {
    std::vector<rt::Artifact> candidates{compile({})};
    const size_t sites = candidates.front().variant().launches.size();
    for (size_t tactic = 1; tactic < cpu::kTactics.size(); ++tactic)
      candidates.push_back(compile(Tactics(sites, static_cast<uint8_t>(tactic))));
    const Tactics winners = pickWinners(candidates.front().variant(), measure(candidates));

    // The winners are timed together, since a kernel leaves its data in some core's cache and its
    // gain may be the next kernel's loss.
    const std::vector<Times> finals = measure({candidates.front(), compile(winners)});
    const double before = llvm::sum_of(finals[0]);
    const double after = llvm::sum_of(finals[1]);
    log.progress("tuning took a step from {:.4g} ms to {:.4g} ms{}", before * 1e3, after * 1e3,
                 after < before ? "" : ", so the estimates stand");
    return after < before ? winners : Tactics(sites);
  }

private:
  /// For each launch site, the seconds that it takes in one step.
  using Times = std::vector<double>;

  rt::Artifact compile(Tactics tactics) {
    target.tactics = std::move(tactics);
    return rt::Artifact::fromBytes(
        compileLibrary(*lowered.graph, lowered.program, target, log).sharedObject,
        lowered.program.source_name);
  }

  /// Returns each site's best mean over the rounds. One candidate's state is in memory at a time.
  std::vector<Times> measure(const std::vector<rt::Artifact> &candidates) const {
    const size_t sites = candidates.front().variant().launches.size();
    std::vector best(candidates.size(), Times(sites, INFINITY));
    // All candidates run the same steps, which may differ in their entries.
    int64_t steps = 0;
    for (int round = 0; round < kRounds; ++round)
      for (auto [candidate, least] : llvm::zip_equal(candidates, best)) {
        rt::StepBenchmark benchmark(candidate, lowered.program, threads, schema::Device::Cpu);
        benchmark.run(2);
        Times totals(sites);
        benchmark.device().observe([&](uint32_t site, const rt::LaunchTime &time) {
          totals[site] += std::chrono::duration<double>(time.elapsed).count();
        });
        steps = std::ssize(steps == 0 ? benchmark.runFor(kSecondsInRound) : benchmark.run(steps));
        for (auto [total, seconds] : llvm::zip_equal(totals, least))
          seconds = std::min(seconds, total / static_cast<double>(steps));
      }
    return best;
  }

  /// Sites that share a kernel get the same tactic, so that they go on sharing it.
  static Tactics pickWinners(const schema::VariantT &variant, const std::vector<Times> &times) {
    std::map<std::string, std::array<double, cpu::kTactics.size()>> byKernel;
    for (auto [site, launch] : llvm::enumerate(variant.launches))
      for (auto [total, candidate] : llvm::zip_equal(byKernel[launch->kernel], times))
        total += candidate[site];
    Tactics winners;
    for (const auto &launch : variant.launches) {
      const auto &totals = byKernel.at(launch->kernel);
      const auto *fastest = std::ranges::min_element(totals);
      winners.push_back(*fastest < (1 - kMinGain) * totals.front() ? fastest - totals.begin() : 0);
    }
    return winners;
  }

  const LoweredProgram &lowered;
  pipeline::Options target;
  int threads;
  const Log &log;
};

/// Returns the one of the target's variants that this machine would run.
std::string runnableVariant(mlir::ModuleOp graph, const pipeline::Options &target) {
  const std::string native = orThrow(pipeline::resolveTarget(graph, {"native"}));
  const std::string chosen = orThrow(pipeline::resolveTarget(graph, target));
  if (target.cpuTarget == "portable" || chosen == native)
    return native;
  rt::fail<rt::UsageError>("`--tune` measures on this processor, which is `{}` and not `{}`",
                           native, chosen);
}

} // namespace

pipeline::Options pipelineOptions(const LoweredProgram &lowered, const TargetOptions &options,
                                  int cudaArchitecture, const Log &log) {
  pipeline::Options target{options.cpuTarget.empty() ? "native" : options.cpuTarget,
                           cudaArchitecture, options.kernels};
  if (target.kernels == schema::Kernels::OneDnn && target.cudaArchitecture != 0)
    rt::fail<rt::UsageError>("`--kernels onednn` is for the CPU, but `{}` is to run on a GPU",
                             lowered.program.model);
  if (!options.tunes)
    return target;
  if (!lowered.program.training) {
    if (!log.quiet)
      rt::warn(fmt::format("`--tune` times training steps, so `{}` infers untuned",
                           lowered.program.model));
    return target;
  }
  if (target.cudaArchitecture != 0)
    rt::warn("`--tune` tunes the CPU's kernels, and leaves the GPU's as they are");

  target.tunedVariant = runnableVariant(*lowered.graph, target);
  const pipeline::Options trial{"native", 0, target.kernels, target.tunedVariant};
  const int threads = options.threads == 0 ? rt::defaultThreadCount() : options.threads;
  // The winners belong to the launches of one plan, and serve any length of training and any seed.
  const std::string key =
      fmt::format("tactics {} {}", threads,
                  orThrow(pipeline::libraryKey(*lowered.graph, lowered.program, trial)));
  try {
    const std::string winners = cached(key, [&] {
      log.progress("tuning {} for {}", lowered.program.model, rt::counted(threads, "thread"));
      const Tactics found = Tuner(lowered, trial, threads, log).run();
      return std::string(found.begin(), found.end());
    });
    target.tactics.assign(winners.begin(), winners.end());
  } catch (const rt::Error &error) {
    // Training will meet the same fault, and can report it at the step where it arises.
    rt::warn(fmt::format("`{}` is left untuned: {}", lowered.program.model, error.what()));
  }
  return target;
}

} // namespace voltaic::driver
