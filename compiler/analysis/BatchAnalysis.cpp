#include "compiler/analysis/BatchAnalysis.h"

#include "compiler/ir/Scan.h"

namespace voltaic::vt {

using mlir::Operation;
using mlir::Value;

namespace {

Rows along(Rows rows, int64_t axis) {
  rows.axis = axis;
  return rows;
}

constexpr llvm::StringLiteral kMovesRows = "selects or moves rows of the batch";

/// Why the rows along `axis` of an operand follow none of the op's loops.
llvm::StringRef describeMismatch(const IndexMap &operand, int64_t axis) {
  if (operand.isReshaped())
    return "reshapes the batch so that its rows no longer lie along one axis";
  if (llvm::isa<mlir::AffineSymbolExpr>(operand.indices[axis]))
    return "looks up rows of the batch";
  return kMovesRows;
}

/// The value outside all scans that a captured `value` stands for.
Value uncaptured(Value value) {
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
  auto scan = llvm::dyn_cast_if_present<ScanOp>(value.getParentBlock()->getParentOp());
  return argument && scan ? uncaptured(scan.getOperand(argument.getArgNumber())) : value;
}

} // namespace

Value captureIn(mlir::Block *block, Value value) {
  if (value.getParentBlock() == block)
    return value;
  auto scan = llvm::cast<ScanOp>(block->getParentOp());
  return capture(scan, captureIn(scan->getBlock(), value));
}

BatchAnalysis::BatchAnalysis(mlir::Block &graph) {
  for (Operation &op : graph.without_terminator())
    visit(&op);
}

void BatchAnalysis::visit(Operation *op) {
  if (auto marker = llvm::dyn_cast<BatchOp>(op)) {
    if (int64_t count = shapeOf(marker).front(); count > 1)
      rowsByTensor[marker] = Rows{0, count, uncaptured(marker.getLive())};
  } else if (auto grad = llvm::dyn_cast<GradOp>(op)) {
    for (auto [gradient, input] : llvm::zip_equal(grad.getGradients(), grad.getInputs()))
      if (auto rows = rowsOf(input))
        rowsByTensor[gradient] = *rows;
  } else if (auto scan = llvm::dyn_cast<ScanOp>(op)) {
    visitScan(scan);
  } else if (llvm::isa<IndexedOp>(op) &&
             llvm::any_of(op->getOperands(), [&](Value x) { return rowsByTensor.contains(x); })) {
    visitIndexed(llvm::cast<IndexedOp>(op));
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

/// Follows the rows from the operands to one of the op's loops, and from there to the result.
void BatchAnalysis::visitIndexed(IndexedOp op) {
  const IterationSpace space = op.getIterationSpace();
  std::optional<Rows> rows;
  for (const IndexMap &operand : space.operands) {
    std::optional<Rows> own = rowsOf(operand.tensor);
    if (!own)
      continue;
    std::optional<int64_t> loop = space.loopOf(operand, own->axis, own->count);
    if (!loop) {
      conflicts[op] = describeMismatch(operand, own->axis);
      return;
    }
    rows = join(op, rows, along(*own, *loop));
  }
  if (!rows)
    return;
  if (rows->axis < space.parallelLoops) {
    std::optional<int64_t> axis = space.axisOf(space.result, rows->axis, rows->count, Match::Exact);
    if (axis && *axis != kInvariant)
      rowsByTensor[space.result.tensor] = along(*rows, *axis);
    else
      conflicts[op] = kMovesRows;
  } else if (isReduction(op, Reduction::Max)) {
    conflicts[op] = "compares the rows of the batch with each other";
  } else if (!llvm::cast<SumOp>(*op).getLive()) {
    unbounded[op] = along(*rows, rows->axis - space.parallelLoops);
  } else if (rows->axis != space.parallelLoops) {
    conflicts[op] = "sums over the batch but bounds another axis";
  }
}

void BatchAnalysis::visitScan(ScanOp op) {
  mlir::Block &body = op.getBody().front();
  std::optional<Rows> scanned;
  for (auto [index, operand] : llvm::enumerate(op.getOperands())) {
    std::optional<Rows> rows = rowsOf(operand);
    if (rows && op.isSequence(index) && rows->axis-- == 0)
      scanned = along(*rows, 0);
    else if (rows)
      rowsByTensor[body.getArgument(index)] = *rows;
  }
  if (scanned) {
    if (op.getCarriedCount() > 0 ||
        llvm::any_of(body.getArguments(), [&](Value one) { return rowsOf(one).has_value(); }))
      conflicts[op] = "scans along the batch";
    for (Value result : op.getResults())
      if (rankOf(result) > 0)
        rowsByTensor[result] = *scanned;
    return;
  }
  // A carried value that starts without rows may gain them in any iteration, so this seeks a fixed
  // point.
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

Value liveAt(GraphBuilder &builder, const Rows &rows) {
  return captureIn(builder.getInsertionBlock(), rows.live);
}

Value zeroBeyond(GraphBuilder &builder, Value tensor, int64_t axis, Value live) {
  llvm::ArrayRef<int64_t> shape = shapeOf(tensor);
  Value real = builder.apply(Elementwise::Lt, {builder.iota(shape[axis], 0), live});
  real = builder.broadcast(real, shape, axis);
  if (elementOf(tensor).isInteger(1))
    return builder.apply(Elementwise::And, {real, tensor});
  return builder.apply(Elementwise::Select, {real, tensor, builder.floatConstant(0, shape)});
}

} // namespace voltaic::vt
