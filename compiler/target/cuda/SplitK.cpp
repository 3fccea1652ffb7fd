// Split-K across blocks. The split falls between chains, which are then added in order, so the
// result keeps its bits.
#include "compiler/target/cuda/Grid.h"
#include "compiler/target/cuda/Passes.h"

namespace voltaic::cuda {
namespace {

/// The limit on the memory in which the chains' sums wait for the second kernel.
constexpr int64_t kMaxPartialBytes = int64_t{64} << 20;

/// Returns a nest that reduces `count` partial results, whose terms the caller has to set.
Nest finishPartials(Nest nest, GroupKind kind, int64_t count) {
  nest.kind = kind;
  nest.prologue = nullptr;
  nest.bounds.clear();
  nest.part.reset();
  nest.flops = 0;
  llvm::erase_if(nest.cuts, [&](const Cut &cut) { return cut.loop >= nest.parallelLoops; });
  nest.sizes.resize(nest.parallelLoops);
  nest.sizes.push_back(count);
  for (Operand &operand : llvm::concat<Operand>(nest.inputs, nest.origins, nest.results))
    operand.strides.resize(nest.sizes.size());
  if (nest.start)
    nest.start->strides.resize(nest.sizes.size());
  return nest;
}

int64_t workingSetOf(const Task &kernel) {
  llvm::SmallDenseMap<const Buffer *, int64_t> touched;
  for (const Nest &nest : kernel.nests)
    nest.forEachOperand([&](const Operand &operand, bool) {
      if (int64_t &bytes = touched[operand.view.buffer]; !operand.view.buffer->isShared)
        bytes = std::min(bytes + nest.touchedBytes(operand), operand.view.bytes());
    });
  return llvm::sum_of(llvm::make_second_range(touched), int64_t{0});
}

double ownDramBytesOf(const Task &kernel, const GpuTarget &gpu) {
  int64_t bytes = workingSetOf(kernel);
  return double(bytes) * missRate(bytes, gpu);
}

double wholeCycles(const Task &kernel, double dramBytes, const GpuTarget &gpu) {
  Grid grid(kernel, gpu);
  return launchCycles(grid.cycles, dramBytes + double(grid.rereadBytes), gpu);
}

int64_t chainCountOf(const Nest &nest) {
  return llvm::divideCeilSigned(nest.maxTerms(), vt::kChainLength);
}

/// The time of the first half without DRAM, if `nest` is a GEMM that can be split.
std::optional<double> cyclesOfChains(const Nest &nest, const GpuTarget &gpu) {
  auto cutIntoChains = [&](auto gemm) {
    gemm.batch.sizes.push_back(chainCountOf(nest));
    gemm.terms = vt::kChainLength;
    return gemm;
  };
  if (nest.multipliesInt8())
    return MmaPlan(cutIntoChains(Int8Gemm(nest)), gpu).cycles;
  std::optional<Gemm> gemm = Gemm::of(nest);
  if (!gemm || gemm->hasOpenChain)
    return std::nullopt;
  return chooseTile(cutIntoChains(*gemm), gpu).cycles;
}

/// The time of both halves, which is infinite unless `kernel` is a GEMM that can be split.
double splitCycles(const Task &kernel, double dramBytes, const GpuTarget &gpu) {
  const Nest &nest = kernel.nests.front();
  const int64_t bytes = chainCountOf(nest) * nest.points().size() * vt::kAccumulatorBytes;
  const bool isWorthTrying =
      !kernel.isFused() && chainCountOf(nest) > 1 && bytes <= kMaxPartialBytes;
  std::optional<double> cycles = isWorthTrying ? cyclesOfChains(nest, gpu) : std::nullopt;
  if (!cycles)
    return std::numeric_limits<double>::infinity();
  double spilled = double(bytes) * missRate(bytes + workingSetOf(kernel), gpu);
  return launchCycles(*cycles, dramBytes + spilled, gpu) +
         launchCycles(cacheCycles(double(bytes), gpu), spilled, gpu);
}

// Each of these returns the second half, if it has cut `nest` in two.

std::optional<Nest> splitGemm(Nest &nest, size_t depth, Program &program, const GpuTarget &gpu) {
  if (!nest.multipliesInt8() && !Gemm::of(nest))
    return std::nullopt;
  int64_t count = chainCountOf(nest);
  int64_t points = nest.points().size();
  const Task whole{{nest}};
  const double dramBytes = ownDramBytesOf(whole, gpu);
  if (splitCycles(whole, dramBytes, gpu) >= wholeCycles(whole, dramBytes, gpu))
    return std::nullopt;

  Buffer *chains = program.addTemporary(vt::kAccumulatorType, count * points, depth);
  Nest totals = finishPartials(nest, GroupKind::SumChains, count);
  totals.addsChains = true;
  totals.terms = {denseOperand(chains, totals.points(), totals.sizes.size())};
  totals.terms.front().strides.back() = points;
  nest.prependLoop(count);
  nest.isSplitK = true;
  nest.storeSums(chains);
  return totals;
}

/// A maximum has no order, so its first reduced loop may as well be parallel.
std::optional<Nest> splitMaximum(Nest &nest, size_t depth, Program &program, const GpuTarget &gpu) {
  constexpr int64_t kMaxTermsForOneWarp = 8192;
  int64_t points = nest.points().size();
  Axis summed = nest.summed();
  if (summed.loops.size() < 2 || summed.size() <= kMaxTermsForOneWarp ||
      points * kWarp >= gpu.multiprocessors * gpu.threads)
    return std::nullopt;

  int64_t count = summed.sizes.front();
  Buffer *peaks = program.addTemporary(vt::kAccumulatorType, count * points, depth);
  Nest rest = finishPartials(nest, GroupKind::Max, count);
  rest.terms = {denseOperand(peaks, rest.axisOf(0, std::ssize(rest.sizes)), rest.sizes.size())};
  nest.parallelLoops = summed.loops.front() + 1;
  nest.storeSums(peaks);
  return rest;
}

void splitIn(std::vector<Task> &tasks, size_t depth, Program &program, const GpuTarget &gpu) {
  for (Task &task : std::exchange(tasks, {})) {
    splitIn(task.body, depth + 1, program, gpu);
    std::optional<Nest> rest;
    if (!task.isLoop() && !task.isFused()) {
      Nest &nest = task.nests.front();
      rest = (nest.kind == GroupKind::Max ? splitMaximum : splitGemm)(nest, depth, program, gpu);
    }
    tasks.push_back(std::move(task));
    if (rest)
      tasks.push_back({{std::move(*rest)}});
  }
}

} // namespace

double estimateCycles(const Task &kernel, const GpuTarget &gpu, std::optional<double> dramBytes) {
  double bytes = dramBytes ? *dramBytes : ownDramBytesOf(kernel, gpu);
  return std::min(wholeCycles(kernel, bytes, gpu), splitCycles(kernel, bytes, gpu));
}

void applySplitK(Program &program, const GpuTarget &gpu) {
  for (std::vector<Task> &entry : program.entries)
    splitIn(entry, 0, program, gpu);
}

} // namespace voltaic::cuda
