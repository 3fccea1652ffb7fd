// What happens to a batch before the model sees it.
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Lowering.h"
#include "compiler/frontend/Tensors.h"

namespace voltaic::frontend {

using builtins::wrap;
using vt::Elementwise;

void Lowering::augment(const Entry &entry, const Choice &function, std::vector<Value> &inputs,
                       Value &target) {
  interpreter_.moveTo(function.span);
  const auto *plain = function.value.as<FunctionPtr>();
  bool takesTarget = plain && (*plain)->requiredCount() > std::ssize(inputs);
  std::vector<Value> given = inputs;
  if (takesTarget)
    given.push_back(target);
  Value result = read(interpreter_.call(function.value, {given}));
  std::vector<Value> parts = result.is<ListPtr>() ? toList(result, "") : std::vector{result};
  if (parts.size() != given.size() ||
      !llvm::all_of(parts, [&](const Value &part) { return hasRows(part, entry.rows); }))
    throw Error(
        "`augment` must return a tensor of {} rows for each of its {} arguments, but gives {}",
        entry.rows, given.size(), describe(result));
  // A result may be drawn afresh, and so not follow from the batch.
  for (auto [index, part] : llvm::enumerate(parts))
    (index < inputs.size() ? inputs[index] : target) = markRows(entry, part.as<Tensor>()->value);
}

void Lowering::standardize(Entry &entry, const schema::Fields &fields, std::vector<Value> &inputs) {
  for (auto [index, field, input] : llvm::enumerate(fields, inputs)) {
    if (field.type != schema::DType::F32)
      continue;
    for (auto [role, kind] :
         {std::pair(Role::InputMean, Elementwise::Sub), {Role::InputDeviation, Elementwise::Div}}) {
      mlir::Value statistic =
          tape_.placeholder(schema::statisticsPortShape(field), tape_.builder().getF32Type());
      entry.inputs.push_back({statistic, role, std::to_string(index)});
      input = elementwise(tape_, kind, {input, wrap(statistic)}, Element::Float, "standardize");
    }
  }
}

} // namespace voltaic::frontend
