// Calls of a model in the script itself, such as `print m(x)`, which standardize as training did.
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Encodings.h"
#include "compiler/frontend/Integers.h"
#include "compiler/frontend/Tensors.h"

#include <llvm/Support/SaveAndRestore.h>

namespace voltaic::frontend {
namespace {

std::vector<mlir::Value> tensorsAmong(const Arguments &arguments) {
  std::vector<mlir::Value> tensors;
  for (const Value &argument : arguments.positional)
    llvm::append_range(tensors, tensorsIn(argument));
  for (const auto &[name, argument] : arguments.keywords)
    llvm::append_range(tensors, tensorsIn(argument));
  return tensors;
}

InputBatch batchOf(const Arguments &arguments) {
  InputBatch batch;
  for (mlir::Value tensor : tensorsAmong(arguments)) {
    if (vt::rankOf(tensor) == 0)
      return {};
    batch.rows = vt::shapeOf(tensor).front();
    batch.fields.push_back(
        schema::makeField(vt::elementOf(tensor).isF32() ? schema::DType::F32 : schema::DType::I32,
                          vt::shapeOf(tensor).drop_front().vec()));
  }
  return batch;
}

const Function *forwardOf(const Instance &model) {
  const Value *forward = model.scope->member("forward");
  return forward && forward->is<FunctionPtr>() ? forward->as<FunctionPtr>()->get() : nullptr;
}

/// An offset stands where f32 would blur the numbers, so it is taken off before they are rounded.
mlir::Value lessOffset(Interpreter &interpreter, mlir::Value x, mlir::Value offset) {
  vt::GraphBuilder &b = interpreter.tape().builder();
  if (vt::elementOf(x).isF32()) {
    stopWhere(interpreter, b.apply(vt::Elementwise::Ne, {offset, b.floatConstant(0)}), "the input",
              "holds f32, which is too coarse for the large numbers that the model was trained on; "
              "pass integers, or use `infer`");
    // A check is made only for a result that uses what it looks at.
    return b.apply(vt::Elementwise::Sub, {x, offset});
  }
  mlir::Value whole = b.convert(offset, b.getI32Type());
  mlir::Value fraction = b.apply(vt::Elementwise::Sub, {offset, b.convert(whole, b.getF32Type())});
  mlir::Value rest = b.convert(b.apply(vt::Elementwise::Sub, {x, whole}), b.getF32Type());
  return b.apply(vt::Elementwise::Sub, {rest, fraction});
}

} // namespace

/// The latest statement that has trained or loaded `model`, or a model whose inputs it takes.
const Encodings::Record *Encodings::findStandardizing(const InstancePtr &model,
                                                      const Arguments &arguments) {
  for (Record &record : llvm::reverse(records_))
    if (record.model == model ||
        (record.encoding.statisticsFrom >= 0 && llvm::is_contained(record.layers, model.get()) &&
         roleIn(record, model.get(), [&] { return batchOf(arguments); }).takes))
      return &record;
  // As for `infer`, it is enough that a layer reads something that is computed from the inputs.
  if (tensorsAmong(arguments).size() != 1 ||
      llvm::none_of(records_, [](const Record &it) { return it.encoding.statisticsFrom >= 0; }))
    return nullptr;
  const int64_t from = of(model, [&] { return batchOf(arguments); }).statisticsFrom;
  return from < 0 ? nullptr : &records_[from];
}

Arguments Encodings::standardized(const Instance &model, const Function *function,
                                  Arguments arguments, const Record &record) {
  Tape &tape = interpreter_.tape();
  const FoundEncoding encoding = record.model.get() == &model
                                     ? of(record.model, [&] { return batchOf(arguments); })
                                     : record.encoding;
  const auto &known = encoding.known.statistics;
  auto standardize = [&](Value &argument, size_t input) {
    Value x = read(argument);
    if (encoding.statisticsFrom < 0 || !(x.is<Tensor>() || x.isNumber()) ||
        (known.empty() ? elementOf(x, "") != Element::Float
                       : input >= known.size() || known[input]->mean.empty()))
      return;
    mlir::Value tensor = toTensor(tape, x, std::max(elementOf(x, ""), Element::Int), "standardize");
    const vt::Shape shape(vt::shapeOf(tensor));
    // A part may take the inputs in another shape, and `vmap` passes one row.
    vt::Shape row(llvm::ArrayRef(shape).drop_front(shape.size() > 1));
    vt::Shape batch = shape;
    if (input < record.inputs.fields.size()) {
      const std::vector<int64_t> &trained = record.inputs.fields[input].shape;
      if (shape.size() > 1 && llvm::product_of(row) == llvm::product_of(trained) &&
          row.size() != trained.size()) {
        batch = {shape.front()};
        llvm::append_range(batch, trained);
      }
      row = vt::Shape(llvm::ArrayRef(batch).take_back(trained.size()));
    }
    vt::GraphBuilder &b = tape.builder();
    tensor = b.reshape(tensor, batch);
    using enum StatisticsTensor::Part;
    for (StatisticsTensor::Part part : {Offset, Mean, Deviation}) {
      Persistent &values = tape.addPersistent(vt::StateKind::ModelState,
                                              b.floatConstant(part == Deviation ? 1 : 0, row),
                                              {tape.intPlaceholder(), tape.intPlaceholder()});
      statistics_[&values] = {"", {row.begin(), row.end()}, encoding.statisticsFrom, input, part};
      tensor = part == Offset
                   ? lessOffset(interpreter_, tensor, values.stored)
                   : b.apply(part == Deviation ? vt::Elementwise::Div : vt::Elementwise::Sub,
                             {tensor, values.stored});
    }
    argument = builtins::wrap(b.reshape(tensor, shape));
  };

  for (auto [input, argument] : llvm::enumerate(arguments.positional))
    standardize(argument, input);
  if (function)
    for (auto [input, parameter] : llvm::enumerate(function->parameters))
      for (auto &[name, argument] : arguments.keywords)
        if (name == parameter.name)
          standardize(argument, input);
  return arguments;
}

Value Encodings::call(const InstancePtr &model, const Arguments &arguments,
                      llvm::function_ref<Value(const Arguments &)> run) {
  if (isProbing()) {
    Value result = run(arguments);
    calls_->push_back({model.get(), tensorsAmong(arguments), tensorsIn(result)});
    return result;
  }
  if (isInsideCall_)
    return run(arguments);
  if (lowered) {
    // A loss or an `augment` may call a model too.
    auto own = llvm::find_if(llvm::reverse(records_),
                             [&](const Record &record) { return record.model == model; });
    if (model.get() != lowered && own != records_.rend())
      requireOwnInputs(*own);
    llvm::SaveAndRestore inside(isInsideCall_, true);
    return run(arguments);
  }

  const Record *record = findStandardizing(model, arguments);
  llvm::SaveAndRestore inside(isInsideModel_, true);
  return callStandardized(*model, forwardOf(*model), arguments, record, run);
}

Value Encodings::callMember(const Function &function, const Arguments &arguments,
                            llvm::function_ref<Value(const Arguments &)> run) {
  if (isProbing()) {
    Value result = run(arguments);
    calls_->push_back({&function, tensorsAmong(arguments), tensorsIn(result)});
    return result;
  }
  if (isInsideCall_ || lowered || tensorsAmong(arguments).empty())
    return run(arguments);
  for (Record &record : llvm::reverse(records_)) {
    auto owner = llvm::find_if(record.layers,
                               [&](const Instance *it) { return it->scope == function.scope; });
    if (owner == record.layers.end() || record.encoding.statisticsFrom < 0)
      continue;
    const bool isForward = &function == forwardOf(**owner);
    // Inside a model, `part.forward(h)` takes `h` as standardized.
    if (isForward && isInsideModel_) {
      llvm::SaveAndRestore inside(isInsideCall_, true);
      return run(arguments);
    }
    const Role role =
        roleIn(record, isForward ? Callee(*owner) : &function, [&] { return batchOf(arguments); });
    if (role.takes || (role.reads && tensorsAmong(arguments).size() == 1))
      return callStandardized(**owner, &function, arguments, &record, run);
    break;
  }
  return run(arguments);
}

Value Encodings::callStandardized(const Instance &model, const Function *function,
                                  const Arguments &arguments, const Record *record,
                                  llvm::function_ref<Value(const Arguments &)> run) {
  const lang::Span span = interpreter_.tape().here;
  const size_t made = statistics_.size();
  const Arguments given = record ? standardized(model, function, arguments, *record) : arguments;
  const bool isStandardized = statistics_.size() > made;
  // A model that does not standardize may hold one that does.
  llvm::SaveAndRestore inside(isInsideCall_, isStandardized);
  Value result = run(given);
  scriptCalls_.push_back({&model, {}, tensorsIn(result), records_.size(), isStandardized, span});
  return result;
}

const StatisticsTensor *Encodings::statisticsIn(const Persistent *tensor) const {
  auto found = statistics_.find(tensor);
  return found == statistics_.end() ? nullptr : &found->second;
}

void Encodings::requireCurrentCalls(llvm::ArrayRef<mlir::Value> tensors) const {
  llvm::SetVector<mlir::Value> sources(tensors.begin(), tensors.end());
  for (size_t next = 0; next < sources.size(); ++next)
    if (mlir::Operation *op = sources[next].getDefiningOp())
      sources.insert_range(op->getOperands());
  for (const Call &call : scriptCalls_) {
    if (llvm::none_of(call.results, [&](mlir::Value it) { return sources.contains(it); }))
      continue;
    for (const Record &record : llvm::drop_begin(records_, call.records)) {
      const bool standardizes = !record.encoding.known.statistics.empty();
      if (record.model.get() == call.model && (call.isStandardized ? record.isLoad : standardizes))
        throw Error("this uses a call of a model that has got other statistics for `standardize` "
                    "since")
            .note(call.span, "the model is called here")
            .note(record.span, "and gets its statistics here")
            .help("call it after that statement");
    }
  }
}

} // namespace voltaic::frontend
