#include "compiler/step/Builder.h"

#include "compiler/step/ShortBatches.h"
#include "compiler/step/WholeBatches.h"

#include <llvm/ADT/ScopeExit.h>

namespace voltaic::step {
namespace {

/// Whether some device may be unable to store the tensor, once its layout has padded it.
bool isHuge(mlir::Value tensor) {
  return vt::typeOf(tensor).getNumElements() > kMaxElements - (int64_t{1} << 20);
}

bool hasHugeTensor(mlir::ModuleOp graph) {
  bool found = false;
  graph.walk([&](mlir::Operation *op) { found |= llvm::any_of(op->getResults(), isHuge); });
  return found;
}

/// All `rows` if the `parts` of their output can be stored, and otherwise as many as take 64 MiB.
int64_t rowsThatFit(llvm::ArrayRef<mlir::Value> parts, int64_t rows) {
  if (llvm::none_of(parts, isHuge))
    return rows;
  int64_t bytesInRow = 0;
  for (mlir::Value part : parts)
    bytesInRow += vt::denseBytesOf(part.getType()) / rows;
  return std::max<int64_t>((int64_t{64} << 20) / bytesInRow, 1);
}

void addChecks(std::vector<Port> &outputs, llvm::ArrayRef<Trace::Check> checks) {
  for (const Trace::Check &check : checks)
    outputs.push_back({check.failures, check.role, check.message});
}

} // namespace

Builder::Builder(Tape &tape, Client &client, std::vector<NamedVariable> variables,
                 llvm::function_ref<vt::Key(size_t index)> keyOf)
    : tape_(tape), client_(client), variables_(std::move(variables)),
      module_(mlir::ModuleOp::create(tape.location())) {
  Tape::Substitutions substitutions;
  for (auto [index, named] : llvm::enumerate(variables_)) {
    const vt::Key key = keyOf(index);
    substitutions[named.variable->key.word0] = key.word0;
    substitutions[named.variable->key.word1] = key.word1;
    // One initial value may be computed from another.
    substitutions[named.variable->stored] = named.variable->initial;
  }
  std::vector<Port> inputs;
  addKey(inputs, tape_.key());
  firstEntry_ = tape_.emit(*module_, {EntryKind::InitWeights}, inputs,
                           portsOf(variables_, &Variable::initial), substitutions);
  declare(variables_);
}

void Builder::declare(llvm::ArrayRef<NamedVariable> variables) {
  mlir::OpBuilder b(firstEntry_);
  for (const auto &[name, variable] : variables)
    vt::StateOp::create(b, variable->stored.getLoc(), variable->kind, name,
                        vt::typeOf(variable->stored));
}

void Builder::trace(const Specialization &spec, Body body) {
  Entry entry(tape_, spec, variables_);
  llvm::scope_exit undo([&] { entry.trace.undoAssignments(); });
  client_.trace(entry, [&] { body(entry); });
}

TracedEntry Builder::addEntry(const Specialization &spec, Body body) {
  TracedEntry traced;
  trace(spec, [&](Entry &entry) {
    body(entry);
    client_.moveTo(Site::Statement);
    addChecks(entry.outputs, entry.trace.checks);
    client_.checkOutputs(entry.outputs);
    traced = {tape_.emit(*module_, spec.key, entry.inputs, entry.outputs, entry.substitutions),
              spec.rows, std::move(entry.metrics), std::move(entry.trace.decisions)};
  });
  reduceChecks(traced.function);
  return traced;
}

Builder::Tensors Builder::probe(Forward forward, int64_t rows, const schema::Fields &inputs) {
  Tensors outputs;
  trace({{EntryKind::Infer}, rows},
        [&](Entry &entry) { outputs = forward(entry, entry.addInputs(inputs)); });
  return outputs;
}

Builder::Inference Builder::addInference(Forward forward, int64_t rows,
                                         const schema::Fields &inputs, int64_t totalRows,
                                         llvm::ArrayRef<int64_t> likelyRows) {
  // Training may take a step in chunks, but the predictions for its rows would be stored whole.
  Inference added{hasHugeTensor(*module_) ? rowsThatFit(probe(forward, rows, inputs), rows) : rows};
  auto tracer = [&](const Specialization &spec) {
    return addEntry(spec, [&](Entry &entry) {
      for (mlir::Value part : forward(entry, entry.addInputs(inputs)))
        entry.outputs.push_back({part, Role::Prediction});
      added.outputs = entry.outputs.size();
    });
  };
  for (int64_t length : schema::bucketsOf(inputs)) {
    ShortBatches batches(tape_, client_,
                         {EntryKey{EntryKind::Infer}.inBucket(inputs, length), added.rows, length},
                         tracer);
    std::vector<int64_t> totals{totalRows};
    if (batches.obstacle() && length == 0)
      llvm::append_range(totals, likelyRows);
    batches.finish(totals, totalRows);
  }
  return added;
}

void Builder::addGeneration(Forward sample, const schema::FieldT &window) {
  auto body = [&](Entry &entry) {
    const Tensors drawn = sample(entry, entry.addInputs({window}));
    entry.outputs = {{drawn[0], Role::Prediction}, {drawn[1], Role::NonFinite, "output"}};
  };
  takeWholeBatches(addEntry({{EntryKind::Generate}, 1}, body).function, 1);
}

void Builder::addComputation(const EntryKey &key, std::vector<Port> results,
                             llvm::ArrayRef<Trace::Check> checks) {
  std::vector<Port> inputs = portsOf(variables_, &Variable::stored);
  addKey(inputs, tape_.key());
  addChecks(results, checks);
  reduceChecks(tape_.emit(*module_, key, inputs, results, Tape::Substitutions()));
}

} // namespace voltaic::step
