#include "compiler/schedule/TableUpdate.h"

#include "compiler/schedule/Ports.h"

#include <llvm/ADT/SetVector.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// Whether row `i` of the op's result follows from row `i` of each operand alone.
bool keepsRowsApart(Operation *op, int64_t rows) {
  auto hasRows = [&](Value tensor) { return vt::shapeOf(tensor).take_front() == ArrayRef(rows); };
  if (!isa_and_present<vt::ElementwiseOp, vt::BroadcastOp, vt::ReshapeOp, vt::ReduceOp>(op) ||
      !hasRows(op->getResult(0)) || !llvm::all_of(op->getOperands(), hasRows))
    return false;
  if (auto broadcast = dyn_cast<vt::BroadcastOp>(op))
    return broadcast.getAxes().front() == 0;
  auto reduce = dyn_cast<vt::ReduceOp>(op);
  return !reduce || reduce.getAxes().front() != 0;
}

bool isTotal(Operation *op) {
  return op->getNumOperands() == 1 &&
         (vt::isReduction(op, vt::Reduction::Any) ||
          (vt::isReduction(op, vt::Reduction::SumChains) && vt::rankOf(op->getResult(0)) == 0));
}

class UpdateFinder {
public:
  explicit UpdateFinder(TableUpdate &update) : update(update) {}

  void run(vt::ScatterAddOp gradient) {
    for (BlockArgument argument : gradient->getBlock()->getArguments())
      if (StringAttr name = stateOf(argument))
        states[name] = argument;
    tensors.insert(gradient);
    for (size_t back = 0, forth = 0; back < tensors.size() || forth < dependents.size();) {
      if (back < tensors.size())
        addOperands(tensors[back++]);
      else
        addUsers(dependents[forth++]);
    }
    update.tensors = tensors.takeVector();
  }

private:
  void refuse(Location place, StringRef how) {
    if (update.obstacle.empty())
      update.obstacle = vt::Cause{place, how}.describe();
  }

  void addOperands(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    auto scatter = dyn_cast_if_present<vt::ScatterAddOp>(op);
    if (scatter && scatter.getShared() == 0) {
      update.scatters.push_back(scatter);
      dependents.insert(tensor);
    } else if (keepsRowsApart(op, update.rows)) {
      tensors.insert_range(op->getOperands());
    } else if (op ? !reference::matchSplat(tensor) && !repeatedScalarOf(tensor)
                  : !stateOf(cast<BlockArgument>(tensor))) {
      refuse(tensor.getLoc(), isa_and_present<vt::ScanOp>(op)
                                  ? "sums its gradient in a loop"
                                  : "gives a value for every row, and is no lookup");
    }
  }

  void addUsers(Value tensor) {
    for (OpOperand &use : tensor.getUses()) {
      Operation *user = use.getOwner();
      if (Value old = isa<func::ReturnOp>(user) ? states.lookup(stateOf(use)) : Value()) {
        update.results[old] = &use;
        tensors.insert(old);
      } else if (isTotal(user)) {
        update.totals.push_back(cast<vt::ReduceOp>(user));
      } else if (keepsRowsApart(user, update.rows)) {
        tensors.insert(user->getResult(0));
        dependents.insert(user->getResult(0));
      } else {
        refuse(user->getLoc(), "mixes the rows");
      }
    }
  }

  TableUpdate &update;
  DenseMap<StringAttr, Value> states;
  llvm::SmallSetVector<Value, 6> tensors;
  /// Those of the tensors that depend on a scatter-add.
  llvm::SetVector<Value> dependents;
};

} // namespace

Value repeatedScalarOf(Value tensor) {
  auto broadcast = tensor.getDefiningOp<vt::BroadcastOp>();
  return broadcast && broadcast.getAxes().empty() ? broadcast.getInput() : Value();
}

TableUpdate::TableUpdate(vt::ScatterAddOp gradient) : rows(vt::shapeOf(gradient).front()) {
  UpdateFinder(*this).run(gradient);
  auto comesFirst = [](Operation *a, Operation *b) { return b && (!a || a->isBeforeInBlock(b)); };
  llvm::stable_sort(
      tensors, [&](Value a, Value b) { return comesFirst(a.getDefiningOp(), b.getDefiningOp()); });
  llvm::sort(scatters, comesFirst);
  llvm::sort(totals, comesFirst);
}

} // namespace voltaic::schedule
