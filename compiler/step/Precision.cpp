// The compiler knows no layers, so a dense layer is a product of a *weight*, which is computed from
// weights and not from the batch, and an *input*, which comes from the batch.
#include "compiler/step/Precision.h"

#include "compiler/autograd/Padding.h"
#include "compiler/ir/Entries.h"
#include "compiler/ir/Indices.h"
#include "compiler/ir/Scan.h"
#include "compiler/step/Standardize.h"

#include <set>

namespace voltaic::step {
namespace {

/// What a tensor is computed from.
struct Provenance {
  bool hasBatch = false;
  /// Noise, or a weight that is repeated for each row. A layer may take these in place of a batch.
  bool hasStandIn = false;
  /// Whether it has a weight that is not repeated, and does not depend on the batch.
  bool isWeight = false;
  /// All its weights, or none once it depends on the batch.
  std::set<llvm::StringRef> weights = {};
  /// Whether a weight in it has been multiplied by a mask, or selected by one.
  bool isMasked = false;

  bool isInput() const { return hasBatch || (hasStandIn && !isWeight); }
  void forgetWeights() {
    isWeight = isMasked = false;
    weights.clear();
  }
  bool operator==(const Provenance &) const = default;

  void join(const Provenance &other) {
    hasBatch |= other.hasBatch;
    hasStandIn |= other.hasStandIn;
    isWeight |= other.isWeight;
    isMasked |= other.isMasked;
    weights.insert(other.weights.begin(), other.weights.end());
    if (hasBatch)
      forgetWeights();
  }
};

class ProvenanceAnalysis {
public:
  ProvenanceAnalysis(mlir::func::FuncOp step, llvm::ArrayRef<mlir::Operation *> ops) {
    llvm::DenseSet<llvm::StringRef> weights;
    for (vt::StateOp state : step->getParentOfType<mlir::ModuleOp>().getOps<vt::StateOp>())
      if (state.getKind() == vt::StateKind::Weight)
        weights.insert(state.getName());
    for (mlir::BlockArgument argument : step.getArguments()) {
      auto name = step.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), vt::kStateAttr);
      if (name && weights.contains(name.getValue()))
        known_[argument] = {.isWeight = true, .weights = {name.getValue()}};
      known_[argument].hasStandIn = vt::hasRole(argument, schema::Role::Key0);
    }
    for (mlir::Operation *op : ops)
      visit(op);
  }

  Provenance of(mlir::Value tensor) const { return known_.lookup(tensor); }
  Provenance of(vt::ContractOp product, vt::Factor factor) const {
    return of(product->getOperand(static_cast<unsigned>(factor)));
  }

  /// Which factor is the weight, if the product is that of a dense layer or of a convolution.
  std::optional<vt::Factor> weightOf(vt::ContractOp product) const {
    const Provenance lhs = of(product.getLhs());
    const Provenance rhs = of(product.getRhs());
    if (lhs.isInput() && rhs.isWeight)
      return vt::Factor::Rhs;
    return lhs.isWeight && rhs.isInput() ? std::optional(vt::Factor::Lhs) : std::nullopt;
  }

private:
  /// A mask may be state, whose zeros the compiler cannot see. So any tensor counts that is not
  /// learned and is more than one number.
  bool mayBeMask(mlir::Value tensor) const {
    while (auto broadcast = tensor.getDefiningOp<vt::BroadcastOp>())
      tensor = broadcast.getInput();
    auto constant = tensor.getDefiningOp<vt::ConstantOp>();
    return of(tensor).weights.empty() && vt::typeOf(tensor).getNumElements() > 1 &&
           !(constant && constant.getValue().isSplat());
  }

  void visit(mlir::Operation *op) {
    if (auto scan = llvm::dyn_cast<vt::ScanOp>(op))
      return visitScan(scan);
    auto product = llvm::dyn_cast<vt::ContractOp>(op);
    Provenance all{.hasBatch = llvm::isa<vt::BatchOp>(op) || (product && weightOf(product))};
    for (mlir::Value operand : op->getOperands())
      all.join(of(operand));
    if (auto broadcast = llvm::dyn_cast<vt::BroadcastOp>(op);
        broadcast && all.isWeight &&
        vt::typeOf(broadcast).getNumElements() > vt::typeOf(broadcast.getInput()).getNumElements())
      all = {.hasStandIn = true, .weights = all.weights, .isMasked = all.isMasked};
    if (all.isWeight && llvm::isa<vt::MulOp, vt::SelectOp>(op))
      all.isMasked |=
          llvm::any_of(op->getOperands(), [&](mlir::Value it) { return mayBeMask(it); });
    for (mlir::Value result : op->getResults()) {
      known_[result] = all;
      // The kernels multiply integers as floats, and that must stay exact.
      if (!vt::elementOf(result).isF32())
        known_[result].forgetWeights();
    }
  }

  /// A carried value may come to depend on the batch in any iteration, so this seeks a fixed point.
  void visitScan(vt::ScanOp scan) {
    mlir::Block &body = scan.getBody().front();
    auto widen = [&](mlir::Value tensor, const Provenance &more) {
      const Provenance before = of(tensor);
      known_[tensor].join(more);
      return of(tensor) != before;
    };
    for (auto [argument, operand] : llvm::zip_equal(body.getArguments(), scan.getOperands()))
      widen(argument, of(operand));
    for (bool changed = true; std::exchange(changed, false);) {
      for (mlir::Operation &op : body.without_terminator())
        visit(&op);
      for (size_t index : llvm::seq(scan.getCarriedCount()))
        changed |= widen(body.getArgument(index), of(scan.getYield()->getOperand(index)));
    }
    for (auto [result, yielded] :
         llvm::zip_equal(scan.getResults(), scan.getYield()->getOperands()))
      widen(result, of(yielded));
  }

  llvm::DenseMap<mlir::Value, Provenance> known_;
};

/// The ops that the loss needs. Those of metrics and of the optimizer stay in fp32.
llvm::SmallVector<mlir::Operation *> forwardPassOf(mlir::func::FuncOp step) {
  llvm::SmallVector<mlir::Value> losses;
  for (vt::GradOp grad : step.getOps<vt::GradOp>())
    if (vt::isLossGradient(grad))
      losses.push_back(grad.getOutput());
  return vt::findProducers(losses, [](mlir::Value) { return false; });
}

bool hasOverlappingPatches(mlir::Value factor) {
  auto window = factor.getDefiningOp<vt::WindowOp>();
  return window && (!llvm::all_of(window.getMap().getResults(), vt::isLinear) ||
                    !vt::findTaps(window.getMap().getResults(), vt::shapeOf(window)).empty());
}

/// Overlapping patches are stored, each pixel once for every tap, which takes many channels to
/// repay. With a stride, the input's gradient would also multiply zeros that fp32 skips.
bool repaysStoringPatches(vt::ContractOp op, vt::Factor weight, const Product &product) {
  // On Zen 3, a 3 by 3 layer gains a tenth at 64 channels, and a half at 128.
  constexpr int64_t kLeastChannels = 128;
  const bool isInputLhs = weight == vt::Factor::Rhs;
  if (hasOverlappingPatches(isInputLhs ? op.getRhs() : op.getLhs()))
    return false;
  auto patches = (isInputLhs ? op.getLhs() : op.getRhs()).getDefiningOp<vt::WindowOp>();
  llvm::ArrayRef<int64_t> loops = isInputLhs ? op.getLhsLoops() : op.getRhsLoops();
  int64_t channels = 1;
  for (mlir::AffineExpr index : patches.getMap().getResults()) {
    if (!vt::isLinear(index))
      return false;
    const vt::LinearIndex linear(index, loops.size());
    for (auto [step, loop, size] : llvm::zip_equal(linear.steps, loops, vt::shapeOf(patches))) {
      const bool isSummed = loop >= vt::rankOf(op);
      if (!isSummed && std::abs(step) > 1)
        return false;
      if (isSummed && step != 0 && llvm::count(linear.steps, 0) + 1 == std::ssize(loops))
        channels *= size;
    }
  }
  return std::min(channels, product.outputs) >= kLeastChannels;
}

/// The product's sizes, with the verdict that its form alone would give.
Product describeProduct(vt::ContractOp op, const ProvenanceAnalysis &provenance) {
  const std::optional<vt::Factor> weight = provenance.weightOf(op);
  Product product{op.getLoc(), Product::Verdict::Int8, {}, 1, 1, 1};
  for (auto [loop, size] : llvm::enumerate(op.getLoopSizes())) {
    const bool inLhs = llvm::is_contained(op.getLhsLoops(), static_cast<int64_t>(loop));
    const bool inRhs = llvm::is_contained(op.getRhsLoops(), static_cast<int64_t>(loop));
    if (std::cmp_greater_equal(loop, vt::rankOf(op)))
      product.terms *= size;
    else if (inLhs != inRhs)
      (inLhs == (weight == vt::Factor::Lhs) ? product.outputs : product.rows) *= size;
  }
  Provenance named;
  for (vt::Factor factor : {vt::Factor::Lhs, vt::Factor::Rhs})
    if (const Provenance own = provenance.of(op, factor); factor == weight.value_or(factor))
      named.join({.isWeight = own.isWeight, .weights = own.weights});
  product.weights = {named.weights.begin(), named.weights.end()};
  if (!weight)
    product.verdict = named.isWeight ? Product::Verdict::NoBatch : Product::Verdict::NoWeight;
  else if (provenance.of(op, *weight).isMasked)
    product.verdict = Product::Verdict::Masked;
  else if ((hasOverlappingPatches(op.getLhs()) || hasOverlappingPatches(op.getRhs())) &&
           !repaysStoringPatches(op, *weight, product))
    product.verdict = Product::Verdict::Convolution;
  return product;
}

bool repaysQuantizing(const Product &product) {
  const auto [m, n, k] = std::tuple(product.rows, product.outputs, product.terms);
  return m * n + n * k + k * m <= m * n * k / kLeastInt8Size;
}

} // namespace

void PrecisionChooser::mark(mlir::func::FuncOp step) {
  if (int8Weights_.empty())
    return;
  const llvm::SmallVector<mlir::Operation *> forward = forwardPassOf(step);
  const ProvenanceAnalysis provenance(step, forward);
  auto isWanted = [&](const std::string &weight) { return int8Weights_.contains(weight); };
  const bool isFirst = products_.empty();
  std::map<Identity, int64_t> namesakes;
  std::vector<vt::ContractOp> wide;
  auto choose = [&](vt::ContractOp op) {
    Product *product = isFirst ? &products_.emplace_back(describeProduct(op, provenance)) : nullptr;
    if (product && product->isInt8() && !llvm::all_of(product->weights, isWanted))
      product->verdict = Product::Verdict::Kept;
    if (product && product->isInt8() && !repaysQuantizing(*product))
      product->verdict = Product::Verdict::TooSmall;
    // In a batch of one row, a repeated weight looks like any other, so both factors are looked up.
    for (vt::Factor factor : {vt::Factor::Lhs, vt::Factor::Rhs}) {
      const std::set<llvm::StringRef> weights = provenance.of(op, factor).weights;
      Identity identity{op.getLoc().getAsOpaquePointer(), {weights.begin(), weights.end()}, 0};
      std::get<int64_t>(identity) = namesakes[identity]++;
      if (product && product->isInt8() && factor == provenance.weightOf(op))
        int8Products_[identity] = product->isWide();
      if (auto chosen = int8Products_.find(identity);
          chosen != int8Products_.end() && !op.getInt8()) {
        op.setInt8(factor);
        if (chosen->second)
          wide.push_back(op);
      }
    }
  };
  for (mlir::Operation *op : forward)
    op->walk(choose);
  llvm::for_each(wide, standardizeWeight);
}

} // namespace voltaic::step
