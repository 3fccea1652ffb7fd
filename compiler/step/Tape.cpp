#include "compiler/step/Tape.h"

#include <fmt/ranges.h>
#include <llvm/Support/xxhash.h>
#include <mlir/IR/IRMapping.h>

namespace voltaic::step {
namespace {

/// Copies the part of the tape that some values need, in program order as far as possible.
class Extractor {
public:
  Extractor(const Tape &tape, const Tape::Substitutions &substitutions, mlir::Block &target,
            llvm::ArrayRef<Port> inputs)
      : tape_(tape), substitutions_(substitutions), builder_(mlir::OpBuilder::atBlockEnd(&target)) {
    for (auto [port, argument] : llvm::zip_equal(inputs, target.getArguments()))
      copies_.map(port.value, argument);
  }

  llvm::SmallVector<mlir::Value> extract(llvm::ArrayRef<Port> outputs) {
    for (mlir::Operation *op : neededOps(outputs))
      copyAfterOperands(op);
    return llvm::map_to_vector(
        outputs, [&](const Port &port) { return copies_.lookup(resolve(port.value)); });
  }

private:
  mlir::Value resolve(mlir::Value value) const {
    while (mlir::Value replacement = substitutions_.lookup(value))
      value = replacement;
    return value;
  }

  std::vector<mlir::Operation *> neededOps(llvm::ArrayRef<Port> outputs) const {
    llvm::DenseSet<mlir::Operation *> seen;
    std::vector<mlir::Operation *> ops;
    llvm::SmallVector<mlir::Value> pending = valuesOf(outputs);
    while (!pending.empty()) {
      mlir::Value value = resolve(pending.pop_back_val());
      if (copies_.contains(value))
        continue;
      mlir::Operation *op = value.getDefiningOp();
      if (!op)
        tape_.fail(outOfReach(value));
      if (seen.insert(op).second) {
        ops.push_back(op);
        llvm::append_range(pending, op->getOperands());
      }
    }
    llvm::sort(ops, [](mlir::Operation *a, mlir::Operation *b) { return a->isBeforeInBlock(b); });
    return ops;
  }

  /// A substitution can give an op an operand that was recorded after it, which must come first.
  void copyAfterOperands(mlir::Operation *root) {
    llvm::SmallVector<mlir::Operation *> stack{root};
    while (!stack.empty()) {
      mlir::Operation *op = stack.back();
      if (mlir::Operation *missing = mapOperands(op)) {
        stack.push_back(missing);
        continue;
      }
      if (!copies_.contains(op->getResult(0)))
        builder_.clone(*op, copies_);
      stack.pop_back();
    }
  }

  /// Returns the producer of an operand that has no copy yet, if there is one.
  mlir::Operation *mapOperands(mlir::Operation *op) {
    for (mlir::Value operand : op->getOperands()) {
      mlir::Value source = resolve(operand);
      if (!copies_.contains(source))
        return source.getDefiningOp();
      copies_.map(operand, copies_.lookup(source));
    }
    return nullptr;
  }

  Error outOfReach(mlir::Value placeholder) const {
    if (const Variable *variable = tape_.findVariable(placeholder))
      return {.message = "a model uses a weight or state that is not among its members",
              .help = "give it, or the layer that holds it, a name inside the model",
              .misused = variable};
    if (placeholder == tape_.key().word0 || placeholder == tape_.key().word1)
      return {"an optimizer's state cannot start from a random draw"};
    return {"a tensor is used outside the step that computed it",
            "an initial value cannot depend on the data or a gradient, and only a `state` carries "
            "a tensor from one step to the next"};
  }

  const Tape &tape_;
  const Tape::Substitutions &substitutions_;
  mlir::OpBuilder builder_;
  mlir::IRMapping copies_;
};

} // namespace

Tape::Tape(mlir::MLIRContext &context) : builder_(mlir::UnknownLoc::get(&context), &context) {
  context.loadDialect<vt::VtDialect>();
  builder_.setInsertionPointToEnd(&block_);
  auto word = mlir::RankedTensorType::get({}, typeOf(DType::I32));
  key_ = {block_.addArgument(word, builder_.getLoc()), block_.addArgument(word, builder_.getLoc())};
}

mlir::Value Tape::placeholder(llvm::ArrayRef<int64_t> shape, mlir::Type element) {
  return block_.addArgument(mlir::RankedTensorType::get(shape, element), location());
}

vt::Key Tape::deriveKey(vt::Key key, std::string_view site) {
  vt::GraphBuilder &b = builder();
  uint64_t hash = llvm::xxh3_64bits(llvm::StringRef(site));
  llvm::SmallVector<mlir::Value> operands{key.word0, key.word1,
                                          b.intConstant(static_cast<int32_t>(hash >> 32)),
                                          b.intConstant(static_cast<int32_t>(hash))};
  return {b.apply(vt::Elementwise::Threefry0, operands),
          b.apply(vt::Elementwise::Threefry1, operands)};
}

/// Variables and ports are in memory under any plan. The planner checks the temporaries.
void Tape::requireStorable(mlir::Value tensor) const {
  if (vt::typeOf(tensor).getNumElements() > kMaxElements)
    fail({fmt::format("a tensor must have fewer than 2^31 elements, but the shape is [{}]",
                      fmt::join(vt::shapeOf(tensor), ", ")),
          "weights, a step's batch and results are stored whole"});
}

mlir::func::FuncOp Tape::emit(mlir::ModuleOp module, const EntryKey &key,
                              llvm::ArrayRef<Port> inputs, llvm::ArrayRef<Port> outputs,
                              const Substitutions &substitutions) {
  // The flags of a check may be larger, since they are reduced before they are stored.
  for (const Port &port : llvm::concat<const Port>(inputs, outputs))
    if (!port.role || !schema::isCheck(*port.role))
      requireStorable(port.value);
  auto b = mlir::OpBuilder::atBlockEnd(module.getBody());
  auto types = [](llvm::ArrayRef<Port> ports) {
    return llvm::to_vector(mlir::ValueRange(valuesOf(ports)).getTypes());
  };
  auto attributes = [&](llvm::ArrayRef<Port> ports) {
    return llvm::map_to_vector(ports, [&](const Port &port) {
      return port.role ? vt::portAttributes(b.getContext(), *port.role, port.name)
                       : vt::stateAttributes(b.getStringAttr(port.name));
    });
  };
  auto function = mlir::func::FuncOp::create(b, location(), "",
                                             b.getFunctionType(types(inputs), types(outputs)));
  vt::setKey(function, key);
  function.setAllArgAttrs(attributes(inputs));
  function.setAllResultAttrs(attributes(outputs));

  mlir::Block &body = *function.addEntryBlock();
  auto results = Extractor(*this, substitutions, body, inputs).extract(outputs);
  b.setInsertionPointToEnd(&body);
  mlir::func::ReturnOp::create(b, location(), results);
  return function;
}

} // namespace voltaic::step
