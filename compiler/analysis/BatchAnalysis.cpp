#include "compiler/analysis/BatchAnalysis.h"

#include "compiler/ir/Scan.h"

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;

namespace {

template <typename Map, typename Key>
std::optional<typename Map::mapped_type> find(const Map &map, Key key) {
  auto found = map.find(key);
  return found == map.end() ? std::nullopt : std::optional(found->second);
}

Rows along(Rows rows, int64_t axis) {
  rows.axis = axis;
  return rows;
}

ScanOp scanAround(Value value) {
  return llvm::dyn_cast_if_present<ScanOp>(value.getParentBlock()->getParentOp());
}

/// What a captured value is outside all scans.
Value uncaptured(Value value) {
  while (llvm::isa<mlir::BlockArgument>(value) && scanAround(value))
    value = scanAround(value).getOperand(llvm::cast<mlir::BlockArgument>(value).getArgNumber());
  return value;
}

Value capturedIn(mlir::Block *block, Value value) {
  if (value.getParentBlock() == block)
    return value;
  auto scan = llvm::cast<ScanOp>(block->getParentOp());
  return capture(scan, capturedIn(scan->getBlock(), value));
}

} // namespace

BatchAnalysis::BatchAnalysis(mlir::Block &graph) {
  for (Operation &op : graph.without_terminator())
    visit(&op);
}

std::optional<Rows> BatchAnalysis::rowsOf(Value tensor) const { return find(rowsByTensor, tensor); }

std::optional<Rows> BatchAnalysis::unboundedRows(Operation *op) const {
  return find(unbounded, op);
}

std::optional<llvm::StringRef> BatchAnalysis::conflictAt(Operation *op) const {
  return find(conflicts, op);
}

void BatchAnalysis::visit(Operation *op) {
  if (auto marker = llvm::dyn_cast<BatchOp>(op)) {
    if (int64_t count = shapeOf(marker).front(); count > 1)
      rowsByTensor[marker] = {0, count, uncaptured(marker.getLive())};
  } else if (auto grad = llvm::dyn_cast<GradOp>(op)) {
    for (auto [gradient, input] : llvm::zip_equal(grad.getGradients(), grad.getInputs()))
      if (auto rows = rowsOf(input))
        rowsByTensor[gradient] = *rows;
  } else if (auto contract = llvm::dyn_cast<ContractOp>(op)) {
    visitContract(contract);
  } else if (auto gather = llvm::dyn_cast<GatherOp>(op)) {
    visitGather(gather);
  } else if (auto scatter = llvm::dyn_cast<ScatterAddOp>(op)) {
    visitScatter(scatter);
  } else if (auto scan = llvm::dyn_cast<ScanOp>(op)) {
    visitScan(scan);
  } else if (llvm::isa<ElementwiseOp>(op)) {
    visitElementwise(op);
  } else if (auto rows = op->getNumOperands() > 0 ? rowsOf(op->getOperand(0)) : std::nullopt) {
    if (auto broadcast = llvm::dyn_cast<BroadcastOp>(op))
      rowsByTensor[broadcast] = along(*rows, broadcast.getAxes()[rows->axis]);
    else if (auto transpose = llvm::dyn_cast<TransposeOp>(op))
      rowsByTensor[transpose] =
          along(*rows, llvm::find(transpose.getAxes(), rows->axis) - transpose.getAxes().begin());
    else if (auto reshape = llvm::dyn_cast<ReshapeOp>(op))
      visitReshape(reshape, *rows);
    else if (auto window = llvm::dyn_cast<WindowOp>(op))
      visitWindow(op, window.getMap(), *rows);
    else if (auto spread = llvm::dyn_cast<SpreadOp>(op))
      visitWindow(op, spread.getMap(), *rows);
    else if (auto reduce = llvm::dyn_cast<ReduceOp>(op))
      visitReduce(reduce, *rows);
  }
}

std::optional<Rows> BatchAnalysis::join(Operation *op, std::optional<Rows> a,
                                        std::optional<Rows> b) {
  if (a && b && a->axis != b->axis) {
    conflicts[op] = "pairs each row of the batch with every other";
    return std::nullopt;
  }
  return a ? a : b;
}

void BatchAnalysis::visitElementwise(Operation *op) {
  std::optional<Rows> rows;
  for (Value operand : op->getOperands())
    rows = join(op, rows, rowsOf(operand));
  if (rows)
    rowsByTensor[op->getResult(0)] = *rows;
}

void BatchAnalysis::visitReshape(ReshapeOp op, Rows rows) {
  int64_t before = llvm::product_of(shapeOf(op.getInput()).take_front(rows.axis));
  int64_t seen = 1;
  for (int64_t axis : llvm::seq(rankOf(op))) {
    int64_t size = shapeOf(op)[axis];
    if (seen == before && size % rows.count == 0) {
      rowsByTensor[op] = along(rows, axis);
      return;
    }
    seen *= size;
  }
  conflicts[op] = "reshapes the batch so that its rows no longer lie along one axis";
}

void BatchAnalysis::visitWindow(Operation *op, mlir::AffineMap map, Rows rows) {
  Value result = op->getResult(0);
  for (auto [position, index] : llvm::enumerate(map.getResults())) {
    auto loop = llvm::dyn_cast<mlir::AffineDimExpr>(index);
    if (!loop)
      continue;
    std::pair<int64_t, int64_t> axes{position, loop.getPosition()};
    auto [from, to] = llvm::isa<WindowOp>(op) ? axes : std::pair(axes.second, axes.first);
    auto usesLoop = [&](mlir::AffineExpr one) { return one.isFunctionOfDim(loop.getPosition()); };
    if (from == rows.axis && shapeOf(result)[to] == shapeOf(op->getOperand(0))[from] &&
        llvm::count_if(map.getResults(), usesLoop) == 1) {
      rowsByTensor[result] = along(rows, to);
      return;
    }
  }
  conflicts[op] = "selects or moves rows of the batch";
}

void BatchAnalysis::visitGather(GatherOp op) {
  int64_t shared = op.getSharedAttr().getInt();
  std::optional<Rows> rows = rowsOf(op.getTable());
  if (rows && rows->axis == shared) {
    conflicts[op] = "looks up rows of the batch";
    return;
  }
  if (rows && rows->axis > shared)
    rows->axis += rankOf(op) - rankOf(op.getTable());
  if (auto joined = join(op, rows, rowsOf(op.getIds())))
    rowsByTensor[op] = *joined;
}

void BatchAnalysis::visitScatter(ScatterAddOp op) {
  int64_t shared = op.getSharedAttr().getInt();
  std::optional<Rows> rows = join(op, rowsOf(op.getUpdates()), rowsOf(op.getIds()));
  if (!rows)
    return;
  if (rows->axis < shared)
    rowsByTensor[op] = *rows;
  else if (rows->axis >= rankOf(op.getIds()))
    rowsByTensor[op] = along(*rows, rows->axis + rankOf(op) - rankOf(op.getUpdates()));
  else if (!op.getLive())
    unbounded[op] = *rows;
  else if (rows->axis != shared)
    conflicts[op] = "sums over the batch but bounds another axis";
}

void BatchAnalysis::visitScan(ScanOp op) {
  mlir::Block &body = op.getBody().front();
  std::optional<Rows> turns;
  for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
    std::optional<Rows> rows = rowsOf(operand);
    if (rows && op.isSequence(index) && rows->axis-- == 0)
      turns = along(*rows, 0);
    else if (rows)
      rowsByTensor[body.getArgument(index)] = *rows;
  }
  if (turns) {
    if (op.getCarriedCount() > 0 ||
        llvm::any_of(body.getArguments(), [&](Value one) { return rowsOf(one).has_value(); }))
      conflicts[op] = "scans along the batch";
    for (Value result : op.getResults())
      rowsByTensor[result] = *turns;
    return;
  }
  // A carried value that starts as a constant may meet the rows in any turn.
  for (bool changed = true; std::exchange(changed, false);) {
    for (Operation &inner : body.without_terminator())
      visit(&inner);
    for (auto [index, yielded] : llvm::enumerate(op.getYield()->getOperands())) {
      std::optional<Rows> rows = rowsOf(yielded);
      if (index >= op.getCarriedCount()) {
        if (rows)
          rowsByTensor[op.getResult(index)] = along(*rows, rows->axis + 1);
      } else if (auto joined = join(op, rows, rowsOf(body.getArgument(index)))) {
        rowsByTensor[op.getResult(index)] = *joined;
        changed |= rowsByTensor.try_emplace(body.getArgument(index), *joined).second;
      }
    }
  }
}

void BatchAnalysis::visitReduce(ReduceOp op, Rows rows) {
  llvm::ArrayRef<int64_t> axes = op.getAxes();
  if (!llvm::is_contained(axes, rows.axis))
    rowsByTensor[op] = along(rows, rows.axis - (llvm::lower_bound(axes, rows.axis) - axes.begin()));
  else if (op.getKind() == Reduction::Max)
    conflicts[op] = "compares the rows of the batch with each other";
  else if (!op.getLive())
    unbounded[op] = rows;
  else if (axes.front() != rows.axis)
    conflicts[op] = "sums over the batch but bounds another axis";
}

void BatchAnalysis::visitContract(ContractOp op) {
  auto loopOf = [&](Value operand, llvm::ArrayRef<int64_t> loops) {
    std::optional<Rows> rows = rowsOf(operand);
    return rows ? along(*rows, loops[rows->axis]) : rows;
  };
  std::optional<Rows> rows =
      join(op, loopOf(op.getLhs(), op.getLhsLoops()), loopOf(op.getRhs(), op.getRhsLoops()));
  if (!rows)
    return;
  if (rows->axis < rankOf(op))
    rowsByTensor[op] = *rows;
  else if (!op.getLive())
    unbounded[op] = *rows;
  else if (rows->axis != rankOf(op))
    conflicts[op] = "sums over the batch but bounds another axis";
}

Value liveAt(GraphBuilder &builder, const Rows &rows) {
  return capturedIn(builder.getInsertionBlock(), rows.live);
}

Value zeroBeyond(GraphBuilder &builder, Value tensor, int64_t axis, Value live) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  Value real = builder.apply(Elementwise::Lt, {builder.iota(shape[axis], 0), live});
  real = builder.broadcast(real, shape, axis);
  if (elementOf(tensor).isInteger(1))
    return builder.apply(Elementwise::And, {real, tensor});
  return builder.apply(Elementwise::Select, {real, tensor, builder.floatConstant(0, shape)});
}

Shape movingAxis(int64_t rank, int64_t from, int64_t to) {
  Shape axes = llvm::to_vector(llvm::seq(rank));
  std::rotate(axes.begin() + to, axes.begin() + from, axes.begin() + from + 1);
  return axes;
}

} // namespace voltaic::vt
