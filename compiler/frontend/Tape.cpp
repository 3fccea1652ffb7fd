#include "compiler/frontend/Tape.h"

#include <llvm/Support/xxhash.h>
#include <mlir/IR/IRMapping.h>

namespace voltaic::frontend {
namespace {

/// It keeps the count of a product's multiplications within 64 bits.
constexpr int64_t kMaxUnstoredElements = int64_t{1} << 40;

/// For what is in memory under any plan. The planner checks the temporaries.
void checkStored(mlir::Value tensor) {
  if (vt::typeOf(tensor).getNumElements() > kMaxElements)
    throw Error("a tensor must have fewer than 2^31 elements, but the shape is {}",
                showShape(vt::shapeOf(tensor)))
        .help("weights, a step's batch and results are stored whole");
}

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
    auto pending = llvm::map_to_vector(outputs, [](const Port &port) { return port.value; });
    while (!pending.empty()) {
      mlir::Value value = resolve(pending.pop_back_val());
      if (copies_.contains(value))
        continue;
      mlir::Operation *op = value.getDefiningOp();
      if (!op)
        throw outOfReach(value);
      if (seen.insert(op).second) {
        ops.push_back(op);
        llvm::append_range(pending, op->getOperands());
      }
    }
    llvm::sort(ops, [](mlir::Operation *a, mlir::Operation *b) { return a->isBeforeInBlock(b); });
    return ops;
  }

  /// Only a substitution can make an op wait for a later one.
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
    if (const Persistent *persistent = tape_.findPersistent(placeholder))
      return Error("a model uses a weight or state that is not among its members")
          .note(persistent->span, "it is made here")
          .help("give it, or the layer that holds it, a name inside the model");
    if (placeholder == tape_.key().word0 || placeholder == tape_.key().word1)
      return Error("an optimizer's state cannot start from a random draw");
    return Error("a tensor is used outside the step that computed it")
        .help("an initial value cannot depend on the data or a gradient, and only a `state` "
              "carries a tensor from one step to the next");
  }

  const Tape &tape_;
  const Tape::Substitutions &substitutions_;
  mlir::OpBuilder builder_;
  mlir::IRMapping copies_;
};

mlir::DictionaryAttr attributesOf(const Port &port, mlir::Builder &builder) {
  return port.role ? vt::portAttributes(builder.getContext(), *port.role, port.name)
                   : vt::stateAttributes(builder.getStringAttr(port.name));
}

} // namespace

Tape::Tape(mlir::MLIRContext &context) : builder_(mlir::UnknownLoc::get(&context), &context) {
  context.loadDialect<vt::VtDialect>();
  builder_.setListener(this);
  builder_.setInsertionPointToEnd(&block_);
  key_ = {intPlaceholder(), intPlaceholder()};
}

vt::GraphBuilder &Tape::builder() {
  if (opCount_ - graphStart_ > kMaxGraphOps)
    throw Error("the graph has more than {} operations", kMaxGraphOps)
        .help("every turn of a loop adds its operations to the graph");
  location();
  return builder_;
}

mlir::Location Tape::location() {
  if (here && here != located_) {
    lang::LineColumn start = here.start();
    builder_.setLoc(mlir::FileLineColLoc::get(builder_.getStringAttr(here.file->name()), start.line,
                                              start.column));
    located_ = here;
  }
  return builder_.getLoc();
}

mlir::Value Tape::placeholder(llvm::ArrayRef<int64_t> shape, mlir::Type element) {
  checkShape(shape);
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

Persistent &Tape::addPersistent(vt::StateKind kind, mlir::Value initial, vt::Key key) {
  checkStored(initial);
  mlir::Value stored = placeholder(vt::shapeOf(initial), vt::elementOf(initial));
  Persistent &persistent =
      persistents_.emplace_back(Persistent{kind, false, here, stored, stored, initial, key, ""});
  byValue_[stored] = &persistent;
  return persistent;
}

Tape::Origins Tape::originsOf(llvm::ArrayRef<mlir::Value> tensors) const {
  Origins origins;
  llvm::SetVector<mlir::Value> seen(tensors.begin(), tensors.end());
  for (size_t next = 0; next < seen.size(); ++next) {
    mlir::Value value = seen[next];
    if (lang::Span draw = scriptDraws_.lookup(value))
      origins.scriptDraws.push_back(draw);
    if (mlir::Operation *op = value.getDefiningOp())
      seen.insert_range(op->getOperands());
    else if (Persistent *persistent = findPersistent(value))
      origins.persistents.insert(persistent);
    else
      origins.needMore |= value != key_.word0 && value != key_.word1;
  }
  return origins;
}

void Tape::emitEntry(mlir::ModuleOp module, const EntryKey &key, llvm::ArrayRef<Port> inputs,
                     llvm::ArrayRef<Port> outputs, const Substitutions &substitutions) {
  // The flags of a check are reduced afterwards.
  for (const Port &port : llvm::concat<const Port>(inputs, outputs))
    if (!port.role || !schema::isCheck(*port.role))
      checkStored(port.value);
  auto b = mlir::OpBuilder::atBlockEnd(module.getBody());
  auto types = [](llvm::ArrayRef<Port> ports) {
    return llvm::map_to_vector(ports, [](const Port &port) { return port.value.getType(); });
  };
  auto attributes = [&](llvm::ArrayRef<Port> ports) {
    return llvm::map_to_vector(ports, [&](const Port &port) { return attributesOf(port, b); });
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
}

void checkShape(llvm::ArrayRef<int64_t> shape) {
  if (shape.size() > kMaxRank)
    throw Error("a tensor may have at most {} axes, but this has {}", kMaxRank, shape.size());
  int64_t elements = 1;
  for (int64_t size : shape) {
    if (size < 1)
      throw Error("every size of a tensor must be at least 1, but the shape is {}",
                  showShape(shape));
    if (size > kMaxElements)
      throw Error("an axis must have fewer than 2^31 elements, but the shape is {}",
                  showShape(shape));
    if (size > kMaxUnstoredElements / elements)
      throw Error("a tensor must have fewer than 2^31 elements, or at most 2^40 if it is never "
                  "stored, but the shape is {}",
                  showShape(shape));
    elements *= size;
  }
}

} // namespace voltaic::frontend
