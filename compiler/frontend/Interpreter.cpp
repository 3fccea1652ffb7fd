// Calls, and what surrounds them: frames, limits, random keys and the reporting of errors.
#include "compiler/frontend/Interpreter.h"

#include "compiler/frontend/Members.h"
#include "lang/PythonHints.h"

#include <llvm/ADT/ScopeExit.h>
#include <llvm/Support/SaveAndRestore.h>

namespace voltaic::frontend {

Interpreter::Interpreter(Tape &tape, Commands &commands, lang::Diagnostics &diagnostics)
    : tape_(tape), commands_(commands), diagnostics_(diagnostics),
      library_(std::make_shared<Scope>()), globals_(std::make_shared<Scope>(Scope{library_})) {
  addBuiltins(*library_);
  capture(library_);
  capture(globals_);
  frames_.push_back({.key = tape.key(), .site = "script"});
}

Interpreter::~Interpreter() {
  for (const ScopePtr &scope : captured_)
    scope->bindings.clear();
}

void Interpreter::loadLibrary(const lang::Program &program) {
  libraryFiles_.insert(program.file);
  attempt([&] { execute(program.statements, library_); });
}

void Interpreter::run(const lang::Program &program) {
  for (const lang::Stmt &statement : program.statements) {
    tape_.startGraph();
    if (!attempt([&] { execute(statement, globals_); }))
      poison(statement);
  }
}

bool Interpreter::attempt(llvm::function_ref<void()> work, bool mayFail) {
  if (stopped_)
    return false;
  size_t frameCount = frames_.size();
  int depth = depth_;
  lang::Span here = tape_.here;
  try {
    work();
    return true;
  } catch (Error &error) {
    bool isNews = error.kind != Error::Kind::Silent && !stopped_;
    stopped_ |= error.kind == Error::Kind::Fatal;
    if (isNews && (stopped_ || !mayFail))
      report(std::move(error), frameCount);
  }
  frames_.resize(frameCount);
  depth_ = depth;
  tape_.here = here;
  return false;
}

bool Interpreter::speculate(llvm::function_ref<void()> work) {
  const int64_t spent = steps_ + kStepsPerOp * tape_.opCount();
  steps_ -= spent;
  speculates_ = true;
  const bool succeeded = attempt(work, /*mayFail=*/true);
  speculates_ = false;
  steps_ = spent - kStepsPerOp * tape_.opCount();
  return succeeded;
}

void Interpreter::report(Error error, size_t frameCount) {
  lang::Diagnostic &diagnostic = error.diagnostic;
  if (!diagnostic.span || inLibrary(diagnostic.span)) {
    diagnostic.span = tape_.here;
    diagnostic.ranges.clear();
  }
  // Of the library's calls, the outermost is the one that the user wrote.
  std::string_view entered;
  const Instance *layer = nullptr;
  for (const Frame &frame : llvm::reverse(frames_)) {
    if (!frame.inLibrary)
      break;
    if (!frame.name.empty() && !frame.name.starts_with('_'))
      entered = frame.name;
    if (!layer && frame.model && !frame.model->path.empty())
      layer = frame.model;
  }
  if (!entered.empty() && error.kind == Error::Kind::Ordinary)
    diagnostic.message += fmt::format(" (inside `{}`)", entered);
  if (layer && layer->origin)
    diagnostic.note(layer->origin, fmt::format("the layer is `{}`, made here", layer->path));

  constexpr size_t kMaxNotes = 6;
  for (const Frame &frame : llvm::reverse(llvm::drop_begin(frames_, frameCount))) {
    bool repeats = frame.caller == diagnostic.span || llvm::any_of(diagnostic.notes, [&](auto &it) {
                     return it.span == frame.caller;
                   });
    std::string_view name =
        frame.model && !frame.model->path.empty() ? frame.model->path : frame.name;
    if (!frame.inLibrary && frame.caller && !repeats && diagnostic.notes.size() < kMaxNotes)
      diagnostic.note(frame.caller, fmt::format("`{}` is called from here", name));
  }
  diagnostics_.add(std::move(diagnostic));
}

void Interpreter::moveTo(lang::Span span) {
  if (span && !inLibrary(span))
    tape_.here = span;
}

void Interpreter::spend(int64_t steps) {
  if (steps > kMaxSteps - steps_ - kStepsPerOp * tape_.opCount())
    throw Error("the script needs more than {} steps to evaluate", kMaxSteps)
        .help("loops and calls run at compile time; `epochs` and `steps` repeat the training")
        .as(Error::Kind::Fatal);
  steps_ += steps;
}

void Interpreter::descend() {
  spend(1);
  if (++depth_ > kMaxDepth)
    throw Error("calls, blocks and expressions nest more than {} deep", kMaxDepth);
}

ScopePtr Interpreter::capture(const ScopePtr &scope) {
  constexpr int64_t kStepsPerScope = 50;
  if (!std::exchange(scope->captured, true)) {
    captured_.push_back(scope);
    spend(kStepsPerScope);
  }
  return scope;
}

void Interpreter::runTraced(Trace &trace, llvm::function_ref<void()> work, const Models *frozen) {
  llvm::scope_exit undo([&] { trace.undoAssignments(); });
  llvm::SaveAndRestore tracing(trace_, &trace);
  llvm::SaveAndRestore freezing(frozen_, frozen);
  tape_.startGraph();
  frames_.push_back({.key = tape_.key(), .site = "step", .ownsKey = true});
  work();
  frames_.pop_back();
}

vt::Key Interpreter::nextKey() {
  auto nextSite = [](Frame &frame) { return fmt::format("{}/{}", frame.site, frame.draws++); };
  size_t keyed = frames_.size() - 1;
  while (!frames_[keyed].key.word0)
    --keyed;
  for (size_t i = keyed + 1; i < frames_.size(); ++i) {
    frames_[i].key = frames_[i - 1].key;
    frames_[i].site = nextSite(frames_[i - 1]);
    if (frames_[i].index)
      frames_[i].key = tape_.builder().foldIn(tape_.deriveKey(frames_[i].key, frames_[i].site),
                                              frames_[i].index);
  }
  Frame &frame = frames_.back();
  vt::Key key = tape_.deriveKey(frame.key, nextSite(frame));
  // Steps and initial values have keys of their own, so only a top-level draw has the script's.
  if (llvm::none_of(llvm::drop_begin(frames_), std::mem_fn(&Frame::ownsKey)))
    tape_.noteScriptDraw(key);
  return key;
}

const Value *Interpreter::lookup(std::string_view name, const ScopePtr &scope, bool forCall) const {
  for (Scope *inner = scope.get(); inner; inner = inner->parent.get()) {
    if (!forCall) {
      if (const Value *value = inner->member(name))
        return value;
      continue;
    }
    for (Namespace space : {Namespace::Function, Namespace::Variable, Namespace::Model})
      if (const Binding *it = inner->find(name, space);
          it && (it->value.isCallable() || it->value.is<Poison>()))
        return &it->value;
  }
  return forCall ? lookup(name, scope) : nullptr;
}

Value Interpreter::callLibrary(std::string_view name, std::vector<Value> arguments) {
  return call(*lookup(name, library_, /*forCall=*/true), {std::move(arguments)});
}

Value Interpreter::call(const Value &callee, const Arguments &arguments) {
  if (!callee.isCallable())
    throw Error("{} cannot be called", describe(callee));
  descend();
  const auto *function = callee.as<FunctionPtr>();
  const auto *model = callee.as<InstancePtr>();
  auto run = [&](const Arguments &given) {
    return function ? callFunction(**function, given) : callModel(**model, given);
  };
  const Scope *home = function ? (*function)->scope.get() : nullptr;
  const bool isInner = home && home != library_.get() && home != globals_.get();
  Value result = model || isInner ? commands_.intercept(callee, arguments, run) : run(arguments);
  --depth_;
  return result;
}

Value Interpreter::callInLoop(const Value &callee, const Arguments &arguments, mlir::Value index) {
  frames_.push_back({.inLibrary = true, .index = index});
  Value result = call(callee, arguments);
  frames_.pop_back();
  return result;
}

Value Interpreter::callModel(const Instance &model, const Arguments &arguments) {
  const Value *member = model.scope->member("forward");
  if (!member || !member->isCallable())
    throw Error("the model `{}` has no `forward` function", model.name)
        .help("add `fn forward(x)`, or give the model `layers`");
  Value forward = *member;
  auto run = [&] {
    const auto *function = forward.as<FunctionPtr>();
    if (!function)
      return call(forward, arguments);
    // Messages should name the layer, not its `forward`.
    Function named = **function;
    named.name = model.name;
    return callFunction(named, arguments, &model);
  };
  ++modelsInCall_;
  llvm::scope_exit leave([&] {
    if (--modelsInCall_ == 0)
      outsideSteps_.undoAssignments();
  });
  if (!frozen_ || !frozen_->contains(&model))
    return run();
  llvm::SaveAndRestore evaluating(trace_->training, false);
  return run();
}

Value Interpreter::callFunction(const Function &function, const Arguments &arguments,
                                const Instance *owner) {
  llvm::SmallVector<Value, 4> values;
  std::vector<const Value *> given = function.match(arguments);
  for (auto [parameter, value] : llvm::zip_equal(function.parameters, given)) {
    if (!value && !parameter.fallback)
      throw Error("`{}` needs its argument `{}`", function.name, parameter.name)
          .help(function.parameters[0].name == "self" ? lang::pythonHintFor("self") : "");
    values.push_back(read(value ? *value : *parameter.fallback));
  }
  if (function.hasRest()) {
    std::vector<Value> rest;
    for (size_t i = values.size() - 1; i < arguments.positional.size(); ++i)
      rest.push_back(read(arguments.positional[i]));
    values.back() = makeList(std::move(rest));
  }
  if (const auto *builtin = std::get_if<Builtin>(&function.body))
    return (*builtin)(*this, values);
  if (const auto *type = std::get_if<const lang::Struct *>(&function.body))
    return makeStruct(**type, values);
  return runBody(function, values, owner);
}

Value Interpreter::runBody(const Function &function, llvm::ArrayRef<Value> values,
                           const Instance *owner) {
  const auto *model = std::get_if<const lang::Model *>(&function.body);
  const auto *plain = std::get_if<const lang::Function *>(&function.body);
  bool isStandard = inLibrary(model ? (*model)->name.span : (*plain)->name.span);
  if (!isStandard && llvm::count_if(frames_, [](const Frame &frame) {
                       return frame.caller && !frame.inLibrary;
                     }) >= kMaxCalls)
    throw Error("calls nest more than {} deep", kMaxCalls);

  auto scope = std::make_shared<Scope>(function.scope);
  for (auto [parameter, value] : llvm::zip_equal(function.parameters, values))
    scope->bind(parameter.name, Namespace::Variable, {value});
  lang::Span caller = tape_.here;
  frames_.push_back(
      {.name = function.name, .caller = caller, .inLibrary = isStandard, .model = owner});
  Value result = model ? Value{makeModel(**model, scope)}
                       : execute((*plain)->body, scope).value_or(Value{Unit{}});
  frames_.pop_back();
  tape_.here = caller;
  return result;
}

InstancePtr Interpreter::makeModel(const lang::Model &model, const ScopePtr &members) {
  lang::Span origin = tape_.here;
  execute(model.body, capture(members));
  moveTo(model.name.span);
  // A weight takes the name of the first member that reaches it. Arguments come last, so that the
  // author's own members decide.
  auto bindings = members->bindings.takeVector();
  std::rotate(bindings.begin(), bindings.begin() + model.parameters.size(), bindings.end());
  for (auto &binding : bindings)
    members->bindings.insert(std::move(binding));
  InstancePtr instance = commands_.instantiate(model, members);
  instance->origin = origin;
  labelMembers(*this, *instance);
  return instance;
}

Value Interpreter::makeStruct(const lang::Struct &type, llvm::ArrayRef<Value> values) {
  auto fields = std::make_shared<Scope>();
  for (auto [field, value] : llvm::zip_equal(type.fields, values)) {
    std::string what = fmt::format("the field `{}` of `{}`", field.name.text, type.name.text);
    std::string_view wanted =
        field.type.text == "str" ? std::string_view("string") : field.type.text;
    const auto *instance = value.as<InstancePtr>();
    Value stored = value;
    if (wanted == "int")
      stored = {toInteger(value, what)};
    else if (wanted == "float")
      stored = {toNumber(value, what)};
    else if (wanted != typeName(value) && !(instance && wanted == (*instance)->name))
      throw Error("{} has the type `{}`, but got {}", what, field.type.text, describe(value));
    fields->bind(field.name.text, Namespace::Variable, {stored});
  }
  return {std::make_shared<Instance>(Instance{type.name.text, tape_.here, capture(fields)})};
}

} // namespace voltaic::frontend
