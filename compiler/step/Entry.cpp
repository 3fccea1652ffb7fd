#include "compiler/step/Entry.h"

namespace voltaic::step {

Entry::Entry(Tape &tape, Specialization spec, llvm::ArrayRef<NamedVariable> variables)
    : tape(tape), spec(std::move(spec)), inputs(portsOf(variables, &Variable::stored)) {
  trace.training = this->spec.key.kind == EntryKind::Train;
  live = scalar(Role::LiveRows);
  addKey(inputs, tape.key());
}

mlir::Value Entry::addArgument(Role role, llvm::ArrayRef<int64_t> shape, DType type,
                               std::string name) {
  return inputs.emplace_back(tape.placeholder(shape, tape.typeOf(type)), role, std::move(name))
      .value;
}

mlir::Value Entry::scalar(Role role, DType type) {
  auto found = std::ranges::find(inputs, std::optional(role), &Port::role);
  return found == inputs.end() ? addArgument(role, {}, type) : found->value;
}

mlir::Value Entry::addBatch(Role role, const schema::FieldT &field, std::string name) {
  vt::Shape shape{spec.rows};
  llvm::append_range(shape, field.shape);
  if (!field.buckets.empty() && spec.length > 0)
    shape.back() = spec.length;
  return markRows(addArgument(role, shape, field.type, std::move(name)));
}

llvm::SmallVector<mlir::Value> Entry::addInputs(const schema::Fields &fields) {
  llvm::SmallVector<mlir::Value> added;
  for (auto [index, field] : llvm::enumerate(fields))
    added.push_back(addBatch(Role::Input, field, fields.size() > 1 ? std::to_string(index) : ""));
  if (!schema::isRagged(fields))
    return added;
  // The padding is negative. The model sees token 0 there instead, which any embedding has.
  vt::GraphBuilder &b = tape.builder();
  mlir::Value zero = b.intConstant(0);
  mask = b.apply(vt::Elementwise::Le, {zero, added.front()});
  return {b.apply(vt::Elementwise::Select, {mask, added.front(), zero}), mask};
}

mlir::Value Entry::markRows(mlir::Value tensor) {
  return vt::BatchOp::create(tape.builder(), tensor.getType(), tensor, live);
}

std::vector<unsigned> TracedEntry::resultsOf(Metric::Kind kind) const {
  std::vector<unsigned> results;
  for (const Metric &metric : metrics)
    if (metric.kind == kind)
      results.insert(results.end(), {metric.index, metric.index + 1});
  return results;
}

bool Client::attempt(Work work) {
  try {
    work();
    return true;
  } catch (const std::invalid_argument &) {
    return false;
  }
}

std::vector<Port> portsOf(llvm::ArrayRef<NamedVariable> variables, mlir::Value Variable::*value) {
  std::vector<Port> ports;
  for (const auto &[name, variable] : variables)
    ports.push_back({variable->*value, {}, name, variable});
  return ports;
}

void addKey(std::vector<Port> &ports, vt::Key key) {
  ports.push_back({key.word0, Role::Key0});
  ports.push_back({key.word1, Role::Key1});
}

} // namespace voltaic::step
