// Orders a function's groups so that each result can be written straight to its final place, and
// state updated in place. Where no order allows that, the result is copied at the end.
#include "compiler/ir/Tables.h"
#include "compiler/schedule/Copies.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/TopologicalSort.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_SCHEDULEPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

class Scheduler {
public:
  explicit Scheduler(Block &block) : block(block), builder(block.getTerminator()) {
    for (vt::ScanOp scan : block.getOps<vt::ScanOp>())
      giveOwnMemory(scan, scan.getInitialMutable());
    for (vt::GroupOp group : block.getOps<vt::GroupOp>())
      if (group.getKind() == vt::GroupKind::Put)
        giveOwnMemory(group, group.getInputsMutable().slice(0, 1));
    for (Operation &op : block.without_terminator())
      add(&op);
  }

  void run() {
    DenseSet<Value> placed;
    for (OpOperand &returned : returnedBy(block))
      if (!returned.get().getDefiningOp<vt::GroupOp>() || !placed.insert(returned.get()).second)
        copy(returned);

    DenseMap<Slot, Value> oldValues;
    for (BlockArgument argument : block.getArguments())
      if (Slot slot = slotOf(argument))
        oldValues[slot] = argument;
    for (OpOperand &returned : returnedBy(block))
      if (Value old = oldValues.lookup(slotOf(returned)))
        overwrite(old, returned);

    for (int index : topologicalSort(prerequisites, llvm::to_vector(llvm::seq<int>(ops.size()))))
      ops[index]->moveBefore(block.getTerminator());
  }

private:
  /// A scan overwrites its initial values and a put its table, so each gets a copy of any that it
  /// does not own.
  static void giveOwnMemory(Operation *op, MutableOperandRange overwritten) {
    OpBuilder before(op);
    for (OpOperand &initial : overwritten)
      if (!initial.get().getDefiningOp<vt::GroupOp>() || !initial.get().hasOneUse())
        initial.set(buildCopy(before, initial.get(), vt::typeOf(initial.get())));
  }

  void add(Operation *op) {
    indices[op] = static_cast<int>(ops.size());
    ops.push_back(op);
    prerequisites.emplace_back();
    dependents.emplace_back();
    for (Value operand : op->getOperands())
      if (Operation *producer = operand.getDefiningOp())
        waitFor(indices.at(op), indices.at(producer));
  }

  void waitFor(int op, ArrayRef<int> earlier) {
    llvm::append_range(prerequisites[op], earlier);
    for (int one : earlier)
      dependents[one].push_back(op);
  }

  /// Whether any of the sorted `others` must wait for `op`. The search goes forwards, because
  /// little depends on the update of a state, while that depends on nearly everything.
  bool precedesAny(int op, ArrayRef<int> others) const {
    llvm::SmallSetVector<int, 16> reached;
    reached.insert(op);
    for (size_t next = 0; next < reached.size() && !others.empty(); ++next) {
      if (llvm::binary_search(others, reached[next]))
        return true;
      reached.insert_range(dependents[reached[next]]);
    }
    return false;
  }

  void copy(OpOperand &returned) {
    returned.set(buildCopy(builder, returned.get(), vt::typeOf(returned.get())));
    add(returned.get().getDefiningOp());
  }

  /// The groups that read the memory of `tensor`, in program order.
  SmallVector<int> readersOf(Value tensor) const {
    SmallVector<int> readers;
    for (Operation *user : tensor.getUsers()) {
      if (isa<vt::ReshapeOp>(user))
        llvm::append_range(readers, readersOf(user->getResult(0)));
      else
        readers.push_back(indices.at(user));
    }
    llvm::sort(readers);
    return readers;
  }

  /// Whether the group reads each element of `old` only at the point where it writes `update`.
  static bool readsOnlyWhatItWrites(Value old, Value update) {
    auto group = update.getDefiningOp<vt::GroupOp>();
    SmallVector<vt::Access> accesses = group.getAccesses();
    const vt::Access &write =
        *llvm::find_if(accesses, [&](const vt::Access &one) { return one.tensor == update; });
    if (group.getLive() && aliasRootOf(group.getLive()) == old)
      return false;
    // A quantizer may visit a point twice.
    const bool visitsOnce = group.getKind() != vt::GroupKind::Quantize;
    return llvm::all_of(accesses, [&](const vt::Access &access) {
      return aliasRootOf(access.tensor) != old ||
             (visitsOnce && access.tensor == old && access.role == vt::Access::Role::Input &&
              access.indices == write.indices && !group.isFlag(update));
    });
  }

  /// Makes the writer of `returned` wait for every other reader of `old`.
  void overwrite(Value old, OpOperand &returned) {
    Value written = aliasRootOf(returned.get());
    int writer = indices.at(written.getDefiningOp());
    SmallVector<int> readers = readersOf(old);
    SmallVector<int> others = readers;
    llvm::erase(others, writer);
    if (readsOnlyWhatItWrites(old, written) && !precedesAny(writer, others))
      return waitFor(writer, others);
    // A sweep that writes to other memory cannot be skipped.
    if (auto sweep = written.getDefiningOp<vt::GroupOp>(); vt::isSweep(sweep))
      sweep.getLiveMutable().clear();
    copy(returned);
    waitFor(indices.at(returned.get().getDefiningOp()), readers);
  }

  Block &block;
  OpBuilder builder;
  std::vector<Operation *> ops;
  DenseMap<Operation *, int> indices;
  Prerequisites prerequisites;
  /// The same edges as `prerequisites`, the other way round.
  std::vector<SmallVector<int>> dependents;
};

struct SchedulePass : impl::SchedulePassBase<SchedulePass> {
  void runOnOperation() override {
    getOperation().walk([](vt::ScanOp scan) { Scheduler(scan.getBody().front()).run(); });
    Scheduler(getOperation().front()).run();
  }
};

} // namespace

} // namespace voltaic::schedule
