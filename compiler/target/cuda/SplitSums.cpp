#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Product.h"

namespace voltaic::cuda {
namespace {

/// The chains' results wait in memory, 64 MiB of it at most.
constexpr int64_t kMostStoredChains = int64_t{1} << 24;

/// Leaves `stage` with no body, to store each reduced value in `partials`.
void storePartials(Stage &stage, Buffer *partials) {
  stage.inputs.clear();
  stage.start.reset();
  stage.body = nullptr;
  stage.results = {denseOperand(partials, stage.points(), stage.sizes.size())};
}

/// Runs the body of `stage` on a reduction of `count` partial results, which are yet to be named.
Stage finishPartials(Stage stage, Stage::Kind kind, int64_t count) {
  stage.kind = kind;
  stage.term = nullptr;
  stage.bounds.clear();
  stage.part.reset();
  stage.flops = 0;
  stage.sizes.resize(stage.parallelLoops);
  stage.sizes.push_back(count);
  for (Operand &operand : llvm::concat<Operand>(stage.inputs, stage.results))
    operand.steps.resize(stage.sizes.size());
  if (stage.start)
    stage.start->steps.resize(stage.sizes.size());
  return stage;
}

bool gainsFromSplit(const Product &product, int64_t stored, const Card &card) {
  if (product.chains() == 1 || stored > kMostStoredChains)
    return false;
  Product split = product;
  split.batch.sizes.push_back(product.chains());
  split.terms = vt::kChainLength;
  return chooseTile(split, card).cycles + handOverCycles(stored, card) <
         chooseTile(product, card).cycles;
}

// Each of these returns the second half, if it has cut `stage` in two.

std::optional<Stage> splitProduct(Stage &stage, size_t depth, Program &program, const Card &card) {
  std::optional<Product> product = Product::of(stage);
  if (!product)
    return std::nullopt;
  stage.kind = Stage::Kind::Product;
  int64_t count = product->chains();
  int64_t points = stage.points().size();
  if (!gainsFromSplit(*product, count * points, card))
    return std::nullopt;

  Buffer *chains = program.addTemporary(count * points, /*isFloat=*/true, depth);
  Stage totals = finishPartials(stage, Stage::Kind::Totals, count);
  totals.terms = {denseOperand(chains, totals.points(), totals.sizes.size())};
  totals.terms.front().steps.back() = points;
  stage.prependLoop(count);
  stage.storesChains = true;
  storePartials(stage, chains);
  return totals;
}

/// A maximum has no order, so its first reduced loop may as well be parallel.
std::optional<Stage> splitMaximum(Stage &stage, size_t depth, Program &program, const Card &card) {
  constexpr int64_t kMostTermsForOneWarp = 8192;
  int64_t points = stage.points().size();
  Axis summed = stage.summed();
  if (summed.loops.size() < 2 || summed.size() <= kMostTermsForOneWarp ||
      points * kWarp >= card.multiprocessors * card.threads)
    return std::nullopt;

  int64_t count = summed.sizes.front();
  Buffer *peaks = program.addTemporary(count * points, /*isFloat=*/true, depth);
  Stage rest = finishPartials(stage, Stage::Kind::Max, count);
  rest.terms = {denseOperand(peaks, rest.axisOf(0, std::ssize(rest.sizes)), rest.sizes.size())};
  stage.parallelLoops = summed.loops.front() + 1;
  storePartials(stage, peaks);
  return rest;
}

void splitIn(std::vector<Task> &tasks, size_t depth, Program &program, const Card &card) {
  for (Task &task : std::exchange(tasks, {})) {
    splitIn(task.body, depth + 1, program, card);
    std::optional<Stage> rest;
    if (!task.isLoop()) {
      Stage &stage = task.stages.front();
      rest = (stage.kind == Stage::Kind::Max ? splitMaximum : splitProduct)(stage, depth, program,
                                                                            card);
    }
    tasks.push_back(std::move(task));
    if (rest)
      tasks.push_back({{std::move(*rest)}});
  }
}

} // namespace

void splitSums(Program &program, const Card &card) {
  for (std::vector<Task> &entry : program.entries)
    splitIn(entry, 0, program, card);
}

} // namespace voltaic::cuda
