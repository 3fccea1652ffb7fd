#include "compiler/frontend/Tape.h"

#include "compiler/step/Dependence.h"

namespace voltaic::frontend {

vt::GraphBuilder &Tape::builder() {
  if (opCount_ - graphStart_ > kMaxGraphOps)
    throw Error("the graph has more than {} operations", kMaxGraphOps)
        .help("every turn of a loop adds its operations to the graph");
  location();
  return builder_;
}

void Tape::notifyOperationInserted(mlir::Operation *op, mlir::OpBuilder::InsertPoint) {
  ++opCount_;
  spans_.try_emplace(op->getLoc(), located_);
  // A comparison numbers the new op from the one before it. If MLIR met two ops without numbers, it
  // would renumber the whole tape, and that would happen for every scan and `vmap`.
  if (mlir::Operation *previous = op->getPrevNode(); previous && !op->getNextNode())
    (void)previous->isBeforeInBlock(op);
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
  return step::Tape::placeholder(shape, element);
}

void Tape::fail(const step::Error &error) const {
  auto definitionOf = [](const step::Variable *it) {
    return it ? static_cast<const Persistent *>(it)->span : lang::Span();
  };
  Error ours = Error("{}", error.message).help(error.help).at(definitionOf(error.culprit));
  if (error.misused)
    ours.diagnostic.note(definitionOf(error.misused), "it is made here");
  throw ours;
}

Persistent &Tape::addPersistent(vt::StateKind kind, mlir::Value initial, vt::Key key) {
  auto &persistent = addVariable<Persistent>(kind, initial, key);
  persistent.span = here;
  return persistent;
}

Tape::Origins Tape::originsOf(llvm::ArrayRef<mlir::Value> tensors) const {
  Origins origins;
  for (mlir::Value value : step::ancestorsOf(tensors)) {
    if (lang::Span draw = scriptDraws_.lookup(value))
      origins.scriptDraws.push_back(draw);
    if (Persistent *persistent = findPersistent(value))
      origins.persistents.insert(persistent);
    else if (!value.getDefiningOp())
      origins.needMore |= value != key().word0 && value != key().word1;
  }
  return origins;
}

void checkShape(llvm::ArrayRef<int64_t> shape) {
  // This limit keeps the count of a product's multiplications within 64 bits.
  constexpr int64_t kMaxUnstoredElements = int64_t{1} << 40;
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
