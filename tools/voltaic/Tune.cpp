#include "tools/voltaic/Tune.h"

#include "compiler/target/cpu/Tactic.h"
#include "runtime/profile/Benchmark.h"
#include "runtime/support/Console.h"
#include "runtime/support/Processor.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Output.h"

#include <llvm/TargetParser/Host.h>

#include <map>
#include <numeric>

namespace voltaic::driver {
namespace {

using Tactics = std::vector<uint8_t>;

/// The candidates take turns, since a machine's speed drifts.
constexpr int kRounds = 3;
constexpr double kSecondsInRound = 0.1;
/// Less than this is as likely to be noise.
constexpr double kLeastGain = 0.03;

class Tuner {
public:
  Tuner(const LoweredProgram &lowered, pipeline::Options target, int threads, bool quiet)
      : lowered(lowered), target(std::move(target)), threads(threads), quiet(quiet) {}

  Tactics run() {
    std::vector<rt::Artifact> candidates{compile({})};
    const size_t sites = candidates.front().variant().launches.size();
    for (size_t tactic = 1; tactic < cpu::kTactics.size(); ++tactic)
      candidates.push_back(compile(Tactics(sites, static_cast<uint8_t>(tactic))));
    const Tactics winners = pickWinners(candidates.front().variant(), measure(candidates));

    // A kernel leaves its data in some core's cache, so a gain may be its neighbour's loss.
    const std::vector<Times> finals = measure({candidates.front(), compile(winners)});
    const double before = std::reduce(finals[0].begin(), finals[0].end());
    const double after = std::reduce(finals[1].begin(), finals[1].end());
    if (!quiet)
      fmt::print(stderr, "tuning took a step from {:.4g} ms to {:.4g} ms{}\n", before * 1e3,
                 after * 1e3, after < before ? "" : ", so the estimates stand");
    return after < before ? winners : Tactics(sites);
  }

private:
  /// The seconds a step that each launch site takes.
  using Times = std::vector<double>;

  rt::Artifact compile(Tactics tactics) {
    target.tactics = std::move(tactics);
    return rt::Artifact::fromBytes(
        orThrow(pipeline::compile(*lowered.graph, lowered.program, target)).sharedObject,
        lowered.program.source_name);
  }

  /// Each site's best mean over the rounds. Only one candidate is in memory at a time.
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
        benchmark.executor().observe([&](uint32_t site, const rt::LaunchTime &time) {
          totals[site] += std::chrono::duration<double>(time.elapsed).count();
        });
        steps = std::ssize(steps == 0 ? benchmark.runFor(kSecondsInRound) : benchmark.run(steps));
        for (auto [total, seconds] : llvm::zip_equal(totals, least))
          seconds = std::min(seconds, total / static_cast<double>(steps));
      }
    return best;
  }

  /// Sites that share a kernel go on sharing it.
  static Tactics pickWinners(const schema::VariantT &variant, const std::vector<Times> &times) {
    std::map<std::string, std::array<double, cpu::kTactics.size()>> byKernel;
    for (auto [site, launch] : llvm::enumerate(variant.launches))
      for (auto [total, candidate] : llvm::zip_equal(byKernel[launch->kernel], times))
        total += candidate[site];
    Tactics winners;
    for (const auto &launch : variant.launches) {
      const auto &totals = byKernel.at(launch->kernel);
      const auto *fastest = std::ranges::min_element(totals);
      winners.push_back(*fastest < (1 - kLeastGain) * totals.front() ? fastest - totals.begin()
                                                                     : 0);
    }
    return winners;
  }

  const LoweredProgram &lowered;
  pipeline::Options target;
  int threads;
  bool quiet;
};

/// The one of the target's variants that this machine would run.
std::string runnableVariant(const pipeline::Options &target) {
  const std::string native = orThrow(pipeline::resolveTarget({"native"}));
  const std::string chosen = orThrow(pipeline::resolveTarget(target));
  if (target.cpuTarget == "portable" || chosen == native)
    return native;
  rt::fail<rt::UsageError>("`--tune` measures on this processor, which is `{}` and not `{}`",
                           native, chosen);
}

} // namespace

pipeline::Options withKernels(pipeline::Options target, const LoweredProgram &lowered,
                              const KernelFlags &flags, int threads, bool quiet) {
  target.kernels = flags.kernels;
  if (target.kernels == schema::Kernels::OneDnn && target.cudaArchitecture != 0)
    rt::fail<rt::UsageError>("`--kernels onednn` is for the CPU, but `{}` is to run on a GPU",
                             lowered.program.model);
  if (!flags.tunes)
    return target;
  if (!lowered.program.training) {
    if (!quiet)
      rt::warn(fmt::format("`--tune` times training steps, so `{}` infers untuned",
                           lowered.program.model));
    return target;
  }
  if (target.cudaArchitecture != 0)
    rt::warn("`--tune` tunes the CPU's kernels, and leaves the GPU's as they are");

  target.tunedVariant = runnableVariant(target);
  const pipeline::Options trial{"native", 0, target.kernels, target.tunedVariant};
  if (threads == 0)
    threads = rt::defaultThreadCount();
  // The length, the seed and the data leave the graph, and so the winners, as they are.
  const std::string subject =
      fmt::format("tactics {} {} {} {} {}", llvm::sys::getHostCPUName().str(), target.tunedVariant,
                  threads, fmt::underlying(target.kernels), pipeline::hashGraph(*lowered.graph));
  try {
    const std::string winners = cached(subject, [&] {
      if (!quiet)
        fmt::print(stderr, "tuning {} for {}\n", lowered.program.model, counted(threads, "thread"));
      const Tactics found = Tuner(lowered, trial, threads, quiet).run();
      return std::string(found.begin(), found.end());
    });
    target.tactics.assign(winners.begin(), winners.end());
  } catch (const rt::Error &error) {
    // Training itself will meet the same fault, and handle it better.
    rt::warn(fmt::format("`{}` is left untuned: {}", lowered.program.model, error.what()));
  }
  return target;
}

} // namespace voltaic::driver
