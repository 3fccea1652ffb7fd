// Calls of a model in the script itself, such as `print m(x)`, which standardize as training did.
#include "compiler/frontend/Checks.h"
#include "compiler/frontend/Preprocessing.h"
#include "compiler/frontend/Tensors.h"
#include "compiler/step/Dependence.h"

#include <llvm/Support/SaveAndRestore.h>

namespace voltaic::frontend {
namespace {

llvm::SmallVector<mlir::Value> tensorsAmong(const Arguments &arguments) {
  llvm::SmallVector<mlir::Value> tensors;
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
    batch.fields.push_back(schema::makeField(promote(vt::dtypeOf(tensor), DType::I32),
                                             vt::shapeOf(tensor).drop_front().vec()));
  }
  return batch;
}

/// An input has an offset if f32 would blur its values, so that is subtracted while they are exact.
mlir::Value lessOffset(Interpreter &interpreter, mlir::Value x, mlir::Value offset) {
  vt::GraphBuilder &b = interpreter.tape().builder();
  if (isFloat(vt::dtypeOf(x))) {
    stopWhere(interpreter, b.apply(vt::Elementwise::Ne, {offset, b.floatConstant(0)}), "the input",
              "holds f32, which is too coarse for the large numbers that the model was trained on; "
              "pass integers, or use `infer`");
    // The offset is 0 here, but the check is kept only if the result depends on it.
    return b.apply(vt::Elementwise::Sub, {x, offset});
  }
  mlir::Value whole = b.convert(offset, b.getI32Type());
  mlir::Value fraction = b.apply(vt::Elementwise::Sub, {offset, b.convert(whole, b.getF32Type())});
  mlir::Value rest = b.convert(b.apply(vt::Elementwise::Sub, {x, whole}), b.getF32Type());
  return b.apply(vt::Elementwise::Sub, {rest, fraction});
}

} // namespace

/// Finds the latest statement that has trained or loaded `model`, or a model whose inputs it takes.
const Preprocessing::Source *Preprocessing::findStandardizing(const InstancePtr &model,
                                                              const Arguments &arguments) {
  for (Source &source : llvm::reverse(sources_))
    if (source.model == model ||
        (source.preprocessing.statisticsFrom >= 0 &&
         llvm::is_contained(source.layers, model.get()) &&
         usageIn(source, model.get(), [&] { return batchOf(arguments); }).takes))
      return &source;
  // As for `infer`, it is enough that a layer reads something that is computed from the inputs.
  if (tensorsAmong(arguments).size() != 1 || llvm::none_of(sources_, [](const Source &it) {
        return it.preprocessing.statisticsFrom >= 0;
      }))
    return nullptr;
  const int64_t from = of(model, [&] { return batchOf(arguments); }).statisticsFrom;
  return from < 0 ? nullptr : &sources_[from];
}

Arguments Preprocessing::standardized(const Instance &model, const Function *function,
                                      Arguments arguments, const Source &source) {
  Tape &tape = interpreter_.tape();
  const FoundPreprocessing preprocessing =
      source.model.get() == &model ? of(source.model, [&] { return batchOf(arguments); })
                                   : source.preprocessing;
  const auto &known = preprocessing.known.statistics;
  auto standardize = [&](Value &argument, size_t input) {
    Value x = read(argument);
    if (preprocessing.statisticsFrom < 0 || !(x.is<Tensor>() || x.isNumber()) ||
        (known.empty() ? dtypeOf(x, "") != DType::F32
                       : input >= known.size() || known[input]->mean.empty()))
      return;
    mlir::Value tensor = toTensor(tape, x, promote(dtypeOf(x, ""), DType::I32), "standardize");
    const vt::Shape shape(vt::shapeOf(tensor));
    // A part may take the inputs in another shape, and `vmap` passes one row.
    vt::Shape row(llvm::ArrayRef(shape).drop_front(shape.size() > 1));
    vt::Shape batch = shape;
    if (input < source.inputs.fields.size()) {
      const std::vector<int64_t> &trained = source.inputs.fields[input].shape;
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
      statistics_[&values] = {
          "", {row.begin(), row.end()}, preprocessing.statisticsFrom, input, part};
      tensor = part == Offset
                   ? lessOffset(interpreter_, tensor, values.stored)
                   : b.apply(part == Deviation ? vt::Elementwise::Div : vt::Elementwise::Sub,
                             {tensor, values.stored});
    }
    argument = wrap(b.reshape(tensor, shape));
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

Value Preprocessing::call(const Value &callee, const Arguments &arguments, Commands::Run run) {
  const auto *model = callee.as<InstancePtr>();
  const Function *function = model ? nullptr : callee.as<FunctionPtr>()->get();
  if (!isProbing() && !isInsideCall_)
    return model ? callModel(*model, arguments, run) : callMember(*function, arguments, run);
  Value result = run(arguments);
  if (isProbing())
    calls_->push_back(
        {model ? Callee(model->get()) : function, tensorsAmong(arguments), tensorsIn(result)});
  return result;
}

Value Preprocessing::callModel(const InstancePtr &model, const Arguments &arguments,
                               Commands::Run run) {
  if (lowered) {
    // A loss or an `augment` may call a model too.
    auto own = llvm::find_if(llvm::reverse(sources_),
                             [&](const Source &source) { return source.model == model; });
    if (model.get() != lowered && own != sources_.rend())
      requireOwnInputs(*own);
    llvm::SaveAndRestore inside(isInsideCall_, true);
    return run(arguments);
  }

  const Source *source = findStandardizing(model, arguments);
  llvm::SaveAndRestore inside(isInsideModel_, true);
  return callStandardized(*model, model->forward(), arguments, source, run);
}

Value Preprocessing::callMember(const Function &function, const Arguments &arguments,
                                Commands::Run run) {
  if (lowered || tensorsAmong(arguments).empty())
    return run(arguments);
  for (Source &source : llvm::reverse(sources_)) {
    auto owner = llvm::find_if(source.layers,
                               [&](const Instance *it) { return it->scope == function.scope; });
    if (owner == source.layers.end() || source.preprocessing.statisticsFrom < 0)
      continue;
    const bool isForward = &function == (*owner)->forward();
    // Inside a model, `part.forward(h)` takes `h` as standardized.
    if (isForward && isInsideModel_) {
      llvm::SaveAndRestore inside(isInsideCall_, true);
      return run(arguments);
    }
    const Usage usage =
        usageIn(source, isForward ? Callee(*owner) : &function, [&] { return batchOf(arguments); });
    if (usage.takes || (usage.reads && tensorsAmong(arguments).size() == 1))
      return callStandardized(**owner, &function, arguments, &source, run);
    break;
  }
  return run(arguments);
}

Value Preprocessing::callStandardized(const Instance &model, const Function *function,
                                      const Arguments &arguments, const Source *source,
                                      Commands::Run run) {
  const lang::Span span = interpreter_.tape().here;
  const size_t made = statistics_.size();
  const Arguments given = source ? standardized(model, function, arguments, *source) : arguments;
  const bool isStandardized = statistics_.size() > made;
  // A model that does not standardize may hold one that does.
  llvm::SaveAndRestore inside(isInsideCall_, isStandardized);
  Value result = run(given);
  scriptCalls_.push_back({&model, {}, tensorsIn(result), sources_.size(), isStandardized, span});
  return result;
}

const StatisticsTensor *Preprocessing::statisticsIn(const Persistent *tensor) const {
  auto found = statistics_.find(tensor);
  return found == statistics_.end() ? nullptr : &found->second;
}

void Preprocessing::requireCurrentCalls(llvm::ArrayRef<mlir::Value> tensors) const {
  const llvm::SetVector<mlir::Value> ancestors = step::ancestorsOf(tensors);
  for (const Call &call : scriptCalls_) {
    if (llvm::none_of(call.results, [&](mlir::Value it) { return ancestors.contains(it); }))
      continue;
    for (const Source &source : llvm::drop_begin(sources_, call.sourcesBefore)) {
      const bool standardizes = !source.preprocessing.known.statistics.empty();
      if (source.model.get() == call.model && (call.isStandardized ? source.isLoad : standardizes))
        throw Error("this uses a call of a model that has got other statistics for `standardize` "
                    "since")
            .note(call.span, "the model is called here")
            .note(source.span, "and gets its statistics here")
            .help("call it after that statement");
    }
  }
}

} // namespace voltaic::frontend
