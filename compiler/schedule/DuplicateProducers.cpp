// Computes cheap values again in the kernels that use them, where that moves fewer bytes than
// storing them. Autograd leaves many such: masks, centred inputs, the slopes of an activation.
#include "compiler/ir/GraphPass.h"
#include "compiler/schedule/PadProducers.h"
#include "compiler/schedule/Partition.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/ScalarOps.h"

#include <llvm/ADT/SetVector.h>
#include <mlir/IR/IRMapping.h>

#include <map>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_DUPLICATEPRODUCERSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

/// This many vector ops take less time than one fetch from the level-2 cache or another core.
constexpr size_t kMaxOperations = 8;
/// The level-2 cache holds this many tensors that are small enough to stay in the level-1 cache.
constexpr int64_t kSmallTensorsInCache = 64;

int64_t sizeOf(Value tensor) { return vt::denseBytesOf(tensor.getType()); }

bool isCandidate(Operation *op, int64_t cacheBytes) {
  return isCheapToRepeat(op) && sizeOf(op->getResult(0)) >= cacheBytes / kSmallTensorsInCache;
}

/// Whether `read` takes the elements of its source in their own order, to make up `operand`.
bool differsInUnitAxes(const Read &read, Value operand) {
  auto loops = llvm::filter_to_vector(read.loops, [](int64_t loop) { return loop != vt::kNoLoop; });
  return sizeOf(read.source) == sizeOf(operand) && llvm::is_sorted(loops);
}

class Duplicator {
public:
  Duplicator(Block &block, const Target &target)
      : cacheBytes(target.cacheBytes), parts(partition(block)), readers(parts.nodes.size()) {
    for (const Node &node : parts.nodes)
      for (auto [position, read] : llvm::enumerate(node.reads)) {
        if (read.producer == kNone || parts.nodes[read.producer].group != node.group)
          loads.insert({node.group, read.source});
        if (read.producer == kNone)
          continue;
        if (parts.nodes[read.producer].group != node.group || node.stored) {
          readers[read.producer].push_back({&node, position});
          stored.insert(read.source);
        }
      }
  }

  /// Returns whether anything changed.
  bool run() {
    bool changed = false;
    for (int index : llvm::reverse(llvm::seq<int>(parts.nodes.size()))) {
      const Node &node = parts.nodes[index];
      if (readers[index].empty() || node.inPrologue || !isCandidate(node.op, cacheBytes) ||
          deferred.contains(index) ||
          !llvm::all_of(readers[index], [&](const Reader &reader) { return canInline(reader); }))
        continue;
      if (Recipe recipe; expand(index, recipe) && isProfitable(index, recipe)) {
        apply(index, recipe);
        changed = true;
      }
    }
    return changed;
  }

private:
  struct Reader {
    const Node *node;
    size_t position;
  };

  struct Recipe {
    /// The nodes to duplicate, in topological order.
    llvm::SetVector<int> steps;
    /// The tensors that the steps read from memory, except those much smaller than the result.
    llvm::SetVector<std::pair<Value, int>> sources;
    size_t budget = kMaxOperations;
  };

  /// Whether the reader takes each element once and as it is, and has registers to spare.
  bool canInline(const Reader &reader) const {
    const Node &node = *reader.node;
    const Read &read = node.reads[reader.position];
    return isa_and_present<vt::ElementwiseOp, vt::ReduceOp, vt::QuantizeOp>(node.op) &&
           !isa<vt::CopyOp>(node.op) && !read.fromMemory &&
           node.op->getOperand(reader.position) == read.source;
  }

  bool expand(int index, Recipe &recipe) const {
    if (recipe.steps.contains(index))
      return true;
    if (recipe.budget-- == 0)
      return false;
    const Node &node = parts.nodes[index];
    for (auto [read, operand] : llvm::zip_equal(node.reads, node.op->getOperands())) {
      if (read.source.getDefiningOp<vt::ConstantOp>() || read.source.getDefiningOp<vt::IotaOp>() ||
          4 * sizeOf(read.source) <= sizeOf(operand))
        continue;
      if (read.fromMemory || (operand != read.source && !differsInUnitAxes(read, operand)))
        return false;
      bool isTransient =
          read.producer != kNone && !stored.contains(read.source) && operand == read.source;
      if (!isTransient || !isCheapToRepeat(parts.nodes[read.producer].op))
        recipe.sources.insert({read.source, read.producer});
      else if (!expand(read.producer, recipe))
        return false;
    }
    recipe.steps.insert(index);
    return true;
  }

  llvm::SetVector<int> groupsReading(int index) const {
    llvm::SetVector<int> groups;
    for (const Reader &reader : readers[index])
      groups.insert(reader.node->group);
    return groups;
  }

  /// Compares passes over memory. A tie counts as a gain if there is a single source, because
  /// further values may then share it.
  bool isProfitable(int index, const Recipe &recipe) const {
    llvm::SetVector<int> groups = groupsReading(index);
    size_t passes = 0;
    for (auto [source, producer] : recipe.sources) {
      passes += producer != kNone && !stored.contains(source);
      passes += llvm::count_if(groups, [&](int group) { return !loads.contains({group, source}); });
    }
    // A kernel that computes nothing else goes away, and its own reads with it. That pays for the
    // repeated arithmetic only if they would come from beyond the cache.
    const Node &node = parts.nodes[index];
    bool endsKernel = sizeOf(node.op->getResult(0)) > cacheBytes &&
                      llvm::all_of(parts.groups[node.group].nodes,
                                   [&](int member) { return recipe.steps.contains(member); });
    size_t saved = 1 + groups.size() + (endsKernel ? recipe.sources.size() : 0);
    return passes < saved + (recipe.sources.size() == 1);
  }

  void apply(int index, const Recipe &recipe) {
    Value value = parts.nodes[index].op->getResult(0);
    // Readers are in program order, so a group's copy goes before the first of them.
    std::map<std::pair<int, bool>, Value> copies;
    for (const Reader &reader : readers[index]) {
      const Node &node = *reader.node;
      Value &copy = copies[{node.group, node.inPrologue || node.isMain()}];
      if (!copy) {
        OpBuilder builder(node.op);
        IRMapping mapping;
        for (int step : recipe.steps)
          copy = builder.clone(*parts.nodes[step].op, mapping)->getResult(0);
      }
      node.op->setOperand(reader.position, copy);
      for (auto [source, producer] : recipe.sources)
        loads.insert({node.group, source});
    }
    stored.erase(value);
    for (auto [source, producer] : recipe.sources) {
      stored.insert(source);
      deferred.insert(producer);
    }
  }

  int64_t cacheBytes;
  Partition parts;
  /// For each node, the reads that make it go to memory.
  std::vector<SmallVector<Reader, 2>> readers;
  DenseSet<Value> stored;
  /// The tensors that each group reads from memory.
  DenseSet<std::pair<int, Value>> loads;
  /// The nodes that a duplicate reads, which are left for the next round.
  DenseSet<int> deferred;
};

struct DuplicateProducersPass : impl::DuplicateProducersPassBase<DuplicateProducersPass> {
  using Base::Base;
  void runOnOperation() override {
    constexpr int kMaxRounds = 3;
    for (func::FuncOp function : getOperation().getOps<func::FuncOp>()) {
      vt::eraseDeadOps(function.front());
      (void)vt::forEachBlock(function.front(), [&](Block &block) {
        // Partitioning takes long, so a block without candidates is spared it.
        bool changed =
            llvm::any_of(block, [&](Operation &op) { return isCandidate(&op, target.cacheBytes); });
        for (int round = 0; changed && round < kMaxRounds; ++round) {
          changed = Duplicator(block, target).run();
          // Partitioning leaves behind the copies that it would need.
          vt::eraseDeadOps(block);
        }
        padProducers(block);
        vt::eraseDeadOps(block);
        return success();
      });
    }
  }
};

} // namespace

} // namespace voltaic::schedule
