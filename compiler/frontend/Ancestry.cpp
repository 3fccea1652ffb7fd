#include "compiler/frontend/Ancestry.h"

#include <cmath>
#include <limits>

namespace voltaic::frontend {
namespace {

/// The searches that look for a short pattern give up after this many operations.
constexpr int kMaxSearchedOps = 64;

bool isView(mlir::Operation *op) {
  return llvm::isa_and_present<vt::BroadcastOp, vt::TransposeOp, vt::ReshapeOp, vt::WindowOp,
                               vt::BatchOp, vt::StopGradientOp>(op);
}

/// The float that `x` repeats, or else NaN.
float uniformValueOf(mlir::Value x) {
  if (!isUniform(x) || !isFloat(vt::dtypeOf(x)))
    return std::numeric_limits<float>::quiet_NaN();
  return beneathViews(x).getDefiningOp<vt::ConstantOp>().getValue().getSplatValue<float>();
}

bool isUniformOne(mlir::Value x) { return uniformValueOf(x) == 1; }

/// Whether `op` only keeps a probability away from 0 or 1.
bool isGuard(mlir::Operation *op) {
  constexpr float kLargestEpsilon = 1e-3F;
  return llvm::isa<vt::MaxOp, vt::MinOp>(op) ||
         (llvm::isa<vt::AddOp>(op) && llvm::any_of(op->getOperands(), [](mlir::Value term) {
            return std::abs(uniformValueOf(term)) <= kLargestEpsilon;
          }));
}

/// Matches `exp(x) / sum(exp(x))`.
bool isSoftmax(vt::DivOp division) {
  mlir::Value total = beneathViews(division.getRhs());
  if (!division.getLhs().getDefiningOp<vt::ExpOp>() || total == division.getLhs())
    return false;
  while (auto sum = total.getDefiningOp<vt::ReduceOp>()) {
    if (sum.getKind() == vt::Reduction::Max)
      return false;
    total = beneathViews(sum.getInput());
  }
  return total == division.getLhs();
}

/// Matches a division of 1, of `exp(x)` or of a choice between the two by `1 + exp(x)`.
bool isSigmoid(vt::DivOp division) {
  auto total = division.getRhs().getDefiningOp<vt::AddOp>();
  if (!total)
    return false;
  mlir::Value power = isUniformOne(total.getLhs()) ? total.getRhs() : total.getLhs();
  auto choice = division.getLhs().getDefiningOp<vt::SelectOp>();
  return llvm::any_of(total->getOperands(), isUniformOne) && power.getDefiningOp<vt::ExpOp>() &&
         (isUniformOne(division.getLhs()) || division.getLhs() == power ||
          (choice && isUniformOne(choice.getChosen()) && choice.getOther() == power));
}

/// `isDivided` says that a sum here is part of a mean.
std::optional<Squashing> searchSquashing(mlir::Value x, bool isDivided, int &budget) {
  x = beneathViews(x);
  mlir::Operation *op = x.getDefiningOp();
  if (!op || --budget < 0)
    return std::nullopt;
  if (auto division = llvm::dyn_cast<vt::DivOp>(op)) {
    if (isSoftmax(division) || isSigmoid(division))
      return Squashing{isSoftmax(division) ? "softmax" : "sigmoid", op};
    mlir::Value dividend = beneathViews(division.getLhs());
    const bool isMean = isUniform(division.getRhs()) &&
                        llvm::isa_and_present<vt::AddOp, vt::ReduceOp>(dividend.getDefiningOp());
    return isMean ? searchSquashing(dividend, true, budget) : std::nullopt;
  }
  if (auto scan = llvm::dyn_cast<vt::ScanOp>(op))
    return searchSquashing(
        scan.getYield()->getOperand(llvm::cast<mlir::OpResult>(x).getResultNumber()), isDivided,
        budget);
  if (!isGuard(op) && !(isDivided && llvm::isa<vt::AddOp, vt::ReduceOp>(op)))
    return std::nullopt;
  std::optional<Squashing> found;
  for (mlir::Value operand : op->getOperands()) {
    if (isUniform(operand))
      continue;
    found = searchSquashing(operand, isDivided, budget);
    if (!found)
      return std::nullopt;
  }
  return found;
}

bool searchRows(mlir::Value x, int &budget) {
  mlir::Operation *op = x.getDefiningOp();
  if (!op || --budget < 0)
    return false;
  return llvm::isa<vt::BatchOp>(op) ||
         llvm::any_of(op->getOpOperands(), [&](mlir::OpOperand &operand) {
           return keepsFirstAxis(operand) && searchRows(operand.get(), budget);
         });
}

} // namespace

mlir::Value beneathViews(mlir::Value x) {
  while (isView(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return x;
}

bool isUniform(mlir::Value x) {
  while (auto broadcast = x.getDefiningOp<vt::BroadcastOp>())
    x = broadcast.getInput();
  auto constant = x.getDefiningOp<vt::ConstantOp>();
  return constant && constant.getValue().isSplat();
}

std::optional<Squashing> findSquashing(mlir::Value x) {
  int budget = kMaxSearchedOps;
  return searchSquashing(x, /*isDivided=*/false, budget);
}

bool keepsFirstAxis(mlir::OpOperand &operand) {
  mlir::Operation *op = operand.getOwner();
  if (op->getNumResults() != 1 || vt::rankOf(operand.get()) == 0 ||
      vt::rankOf(op->getResult(0)) == 0 ||
      vt::shapeOf(operand.get()).front() != vt::shapeOf(op->getResult(0)).front())
    return false;
  // The search ends at an op that writes to computed places.
  auto indexed = llvm::dyn_cast<vt::IndexedOp>(op);
  if (!indexed || llvm::isa<vt::SpreadOp, vt::ScatterAddOp>(op))
    return llvm::isa<vt::BatchOp>(op);
  return indexed.getIterationSpace().operands[operand.getOperandNumber()].indices.front() ==
         mlir::getAffineDimExpr(0, op->getContext());
}

bool beginsWithRows(mlir::Value x) {
  int budget = kMaxSearchedOps;
  return searchRows(x, budget);
}

} // namespace voltaic::frontend
