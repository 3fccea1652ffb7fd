#include "compiler/step/Trace.h"

#include <limits>

namespace voltaic::step {

using vt::Elementwise;

void Trace::assign(vt::GraphBuilder &b, Variable &variable, mlir::Value value) {
  if (variable.kind == vt::StateKind::OptimizerState && isFloat(vt::dtypeOf(value))) {
    // A moment that only decays would stick at a subnormal, which slows every later step.
    mlir::Value size = b.apply(Elementwise::Abs, value);
    mlir::Value tiny =
        b.apply(Elementwise::Lt, {size, b.floatConstant(std::numeric_limits<float>::min())});
    value = b.apply(Elementwise::Select, {tiny, b.floatConstant(0), value});
  }
  variable.current = value;
  assigned.insert(&variable);
}

void Trace::undoAssignments() {
  for (Variable *variable : assigned.takeVector())
    variable->current = variable->stored;
}

void Trace::record(vt::GraphBuilder &b, const std::string &name, mlir::Value scalar) {
  auto found = std::ranges::find(records, name, &Record::name);
  if (found == records.end())
    return records.push_back({name, scalar});
  auto count = [&] { return b.floatConstant(static_cast<float>(found->count)); };
  mlir::Value total = b.apply(Elementwise::Fma, {found->mean, count(), scalar});
  ++found->count;
  found->mean = b.apply(Elementwise::Div, {total, count()});
}

mlir::Value Trace::globalNorm(Tape &tape, mlir::Value x) {
  const size_t index = update->normsTaken++;
  if (index == norms.size())
    norms.push_back({tape.placeholder({}, tape.typeOf(DType::F32))});
  norms[index].operands.push_back(x);
  return norms[index].result;
}

} // namespace voltaic::step
