// Split-K across blocks. The split falls between chains, which are then added in order, so the
// result keeps its bits.
#include "compiler/target/cuda/Gemm.h"
#include "compiler/target/cuda/Passes.h"

namespace voltaic::cuda {
namespace {

/// The limit on the memory in which the chains' sums wait for the second kernel.
constexpr int64_t kMaxPartialBytes = int64_t{64} << 20;

/// Removes the epilogue of `nest`, so that it stores each reduced value in `partials`.
void storePartials(Nest &nest, Buffer *partials) {
  nest.inputs.clear();
  nest.start.reset();
  nest.epilogue = nullptr;
  nest.results = {denseOperand(partials, nest.points(), nest.sizes.size())};
}

/// Returns a nest that reduces `count` partial results, whose terms the caller has to set.
Nest finishPartials(Nest nest, GroupKind kind, int64_t count) {
  nest.kind = kind;
  nest.isGemm = false;
  nest.prologue = nullptr;
  nest.bounds.clear();
  nest.part.reset();
  nest.flops = 0;
  nest.sizes.resize(nest.parallelLoops);
  nest.sizes.push_back(count);
  for (Operand &operand : llvm::concat<Operand>(nest.inputs, nest.results))
    operand.strides.resize(nest.sizes.size());
  if (nest.start)
    nest.start->strides.resize(nest.sizes.size());
  return nest;
}

bool gainsFromSplit(const Gemm &gemm, int64_t bytes, const GpuTarget &gpu) {
  if (gemm.chains() == 1 || bytes > kMaxPartialBytes)
    return false;
  Gemm split = gemm;
  split.batch.sizes.push_back(gemm.chains());
  split.terms = vt::kChainLength;
  return chooseTile(split, gpu).cycles + kernelBoundaryCycles(bytes, gpu) <
         chooseTile(gemm, gpu).cycles;
}

// Each of these returns the second half, if it has cut `nest` in two.

std::optional<Nest> splitGemm(Nest &nest, size_t depth, Program &program, const GpuTarget &gpu) {
  std::optional<Gemm> gemm = Gemm::of(nest);
  if (!gemm)
    return std::nullopt;
  nest.isGemm = true;
  int64_t count = gemm->chains();
  int64_t points = nest.points().size();
  if (!gainsFromSplit(*gemm, count * points * vt::kAccumulatorBytes, gpu))
    return std::nullopt;

  Buffer *chains = program.addTemporary(vt::kAccumulatorType, count * points, depth);
  Nest totals = finishPartials(nest, GroupKind::SumChains, count);
  totals.addsChains = true;
  totals.terms = {denseOperand(chains, totals.points(), totals.sizes.size())};
  totals.terms.front().strides.back() = points;
  nest.prependLoop(count);
  nest.isSplitK = true;
  storePartials(nest, chains);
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
  storePartials(nest, peaks);
  return rest;
}

void splitIn(std::vector<Task> &tasks, size_t depth, Program &program, const GpuTarget &gpu) {
  for (Task &task : std::exchange(tasks, {})) {
    splitIn(task.body, depth + 1, program, gpu);
    std::optional<Nest> rest;
    if (!task.isLoop()) {
      Nest &nest = task.nests.front();
      rest = (nest.kind == GroupKind::Max ? splitMaximum : splitGemm)(nest, depth, program, gpu);
    }
    tasks.push_back(std::move(task));
    if (rest)
      tasks.push_back({{std::move(*rest)}});
  }
}

} // namespace

void applySplitK(Program &program, const GpuTarget &gpu) {
  for (std::vector<Task> &entry : program.entries)
    splitIn(entry, 0, program, gpu);
}

} // namespace voltaic::cuda
