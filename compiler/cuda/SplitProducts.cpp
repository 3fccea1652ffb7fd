#include "compiler/cuda/Passes.h"
#include "compiler/cuda/Product.h"

namespace voltaic::cuda {
namespace {

/// The chains' results wait in memory, 64 MiB of it at most.
constexpr int64_t kMostStoredChains = int64_t{1} << 24;

/// Takes the body of `stage` away, and makes it store each chain's sum in `chains`.
void storeChains(Stage &stage, int64_t count, Buffer *chains) {
  stage.inputs.clear();
  stage.results.clear();
  stage.body = nullptr;
  stage.prependLoop(count);
  stage.storesChains = true;
  stage.results.push_back(denseOperand(chains, stage.points(), stage.sizes.size()));
}

/// Runs the body of `stage` on the total of the stored chains.
Stage addChains(Stage stage, int64_t count, Buffer *chains) {
  int64_t points = stage.points().size();
  stage.kind = Stage::Kind::Totals;
  stage.term = nullptr;
  stage.live.reset();
  stage.flops = 0;
  stage.sizes.resize(stage.parallelLoops);
  stage.sizes.push_back(count);
  for (Operand &operand : llvm::concat<Operand>(stage.inputs, stage.results))
    operand.steps.resize(stage.sizes.size());
  stage.terms = {denseOperand(chains, stage.points(), stage.sizes.size())};
  stage.terms.front().steps.back() = points;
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

void splitIn(std::vector<Task> &tasks, size_t depth, Program &program, const Card &card) {
  for (Task &task : std::exchange(tasks, {})) {
    splitIn(task.body, depth + 1, program, card);
    std::optional<Stage> totals;
    if (auto product = task.isLoop() ? std::nullopt : Product::of(task.stages.front())) {
      Stage &stage = task.stages.front();
      stage.kind = Stage::Kind::Product;
      int64_t count = product->chains();
      if (int64_t stored = count * stage.points().size(); gainsFromSplit(*product, stored, card)) {
        Buffer *chains = program.addTemporary(stored, /*isFloat=*/true, depth);
        totals = addChains(stage, count, chains);
        storeChains(stage, count, chains);
      }
    }
    tasks.push_back(std::move(task));
    if (totals)
      tasks.push_back({{std::move(*totals)}});
  }
}

} // namespace

void splitProducts(Program &program, const Card &card) {
  for (std::vector<Task> &entry : program.entries)
    splitIn(entry, 0, program, card);
}

} // namespace voltaic::cuda
