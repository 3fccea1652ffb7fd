#include "compiler/frontend/Checks.h"

#include "compiler/frontend/Ancestry.h"

#include <llvm/Support/Path.h>

namespace voltaic::frontend {
namespace {

std::string currentPlace(Interpreter &in) {
  return llvm::sys::path::filename(in.tape().here.describe()).str();
}

bool beginsWithShapeOf(mlir::Value x, mlir::Value leading) {
  return vt::shapeOf(x).take_front(vt::rankOf(leading)) == vt::shapeOf(leading);
}

mlir::Value broadcastLeading(vt::GraphBuilder &b, mlir::Value leading, mlir::Value x) {
  return b.broadcast(leading, vt::shapeOf(x), llvm::to_vector(llvm::seq(vt::rankOf(leading))));
}

/// Follows a tensor through its uses, to find the masks and factors that it meets on the way.
class Gates {
public:
  explicit Gates(vt::GraphBuilder &builder) : b_(builder) {}

  /// A bool tensor of x's shape that is false where `x` has no effect. Null stands for all true.
  mlir::Value of(mlir::Value x, int depth = 0) {
    constexpr int kMaxChainOfUses = 32;
    if (auto found = known_.find(x); found != known_.end())
      return found->second;
    mlir::Value any;
    for (mlir::OpOperand *use : llvm::to_vector(llvm::make_pointer_range(x.getUses()))) {
      if (use->getOwner()->use_empty() && !llvm::isa<vt::ReduceOp>(use->getOwner()))
        continue;
      mlir::Value gate = depth < kMaxChainOfUses ? through(*use, depth) : mlir::Value();
      if (!gate)
        return known_[x] = nullptr;
      any = any ? b_.apply(vt::Elementwise::Or, {any, gate}) : gate;
    }
    return known_[x] = any;
  }

private:
  mlir::Value through(mlir::OpOperand &use, int depth) {
    mlir::Operation *op = use.getOwner();
    auto sum = llvm::dyn_cast<vt::ReduceOp>(op);
    const bool keepsLeadingAxes = llvm::isa<vt::ElementwiseOp, vt::ReshapeOp>(op) ||
                                  (sum && sum.getAxes().front() == vt::rankOf(sum));
    if (!keepsLeadingAxes)
      return nullptr;
    mlir::Value later = of(op->getResult(0), depth + 1);
    if (later)
      later =
          sum ? broadcastLeading(b_, later, use.get()) : b_.reshape(later, vt::shapeOf(use.get()));
    mlir::Value own = gateAt(use);
    if (own && later)
      return b_.apply(vt::Elementwise::And, {own, later});
    return own ? own : later;
  }

  mlir::Value gateAt(mlir::OpOperand &use) {
    mlir::Operation *op = use.getOwner();
    const unsigned index = use.getOperandNumber();
    if (llvm::isa<vt::SelectOp>(op) && index > 0)
      return index == 1
                 ? op->getOperand(0)
                 : b_.apply(vt::Elementwise::Xor, {op->getOperand(0), b_.boolConstant(true)});
    if (!llvm::isa<vt::MulOp, vt::GatedMulOp>(op) || !isFloat(vt::dtypeOf(use.get())))
      return nullptr;
    mlir::Value factor = op->getOperand(1 - index);
    if (isUniform(factor) || factor == use.get())
      return nullptr;
    return b_.apply(vt::Elementwise::Ne, {factor, b_.floatConstant(0)});
  }

  vt::GraphBuilder &b_;
  llvm::DenseMap<mlir::Value, mlir::Value> known_;
};

} // namespace

void stopWhere(Interpreter &in, mlir::Value flags, std::string_view what,
               std::string_view problem) {
  in.checks().push_back(
      {Role::BadIndex, fmt::format("{} at {} {}", what, currentPlace(in), problem), flags});
}

void checkValues(Interpreter &in, mlir::Value excess, std::string message, mlir::Value result) {
  in.checks().push_back({Role::BadValue, std::move(message), excess});
  if (result && beginsWithShapeOf(excess, result))
    in.tape().notes.checkedResults[excess] = result;
}

void checkWeightsAgree(Interpreter &in, const Value &left, const Value &right) {
  const auto *first = left.as<Tensor>();
  const auto *second = right.as<Tensor>();
  if (!first || !second || !first->weights || !second->weights ||
      first->weights == second->weights ||
      !vt::broadcastShapes(vt::shapeOf(first->weights), vt::shapeOf(second->weights)))
    return;
  vt::GraphBuilder &b = in.tape().builder();
  mlir::Value zero = b.floatConstant(0);
  mlir::Value gap = b.apply(vt::Elementwise::Abs,
                            b.apply(vt::Elementwise::Sub, {first->weights, second->weights}));
  mlir::Value isZero =
      b.apply(vt::Elementwise::Eq, {b.convert(second->value, b.getF32Type()), zero});
  checkValues(in, b.apply(vt::Elementwise::Select, {isZero, zero, gap}),
              fmt::format("the two sides at {} carry weights that differ by {}, as where only one "
                          "has the label -100; unpack each with `values, weights = ...`, and "
                          "combine those",
                          currentPlace(in), schema::kValueMark));
}

void limitChecksToWhatCounts(Tape &tape, Trace &trace) {
  vt::GraphBuilder &b = tape.builder();
  Gates gates(b);
  for (auto &[role, message, excess] : trace.checks)
    if (mlir::Value result = tape.notes.checkedResults.lookup(excess))
      if (mlir::Value gate = gates.of(result))
        excess = b.apply(vt::Elementwise::Select,
                         {broadcastLeading(b, gate, excess), excess, b.floatConstant(0)});
}

} // namespace voltaic::frontend
