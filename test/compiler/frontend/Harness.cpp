#include "test/compiler/frontend/Harness.h"

#include "compiler/autograd/Passes.h"
#include "compiler/reference/Interpreter.h"
#include "compiler/transforms/Passes.h"
#include "lang/Ast.h"

#include <llvm/ADT/StringExtras.h>
#include <mlir/IR/Verifier.h>

namespace voltaic::frontend::test {
namespace {

mlir::MLIRContext &context() {
  static mlir::MLIRContext shared(mlir::MLIRContext::Threading::DISABLED);
  return shared;
}

/// Makes up a description of each dataset, and reads no file.
class FakeHost : public Host {
public:
  std::vector<std::string> describe(schema::DatasetT &data, const DatasetHints &hints) override {
    if (data.kind == schema::DatasetKind::Table)
      throw std::runtime_error("cannot open the table");
    if (data.kind == schema::DatasetKind::Named) {
      data.rows = 60'000;
      data.shape = {1, 28, 28};
      data.num_classes = 10;
    } else if (data.kind == schema::DatasetKind::Text) {
      data.rows = 100'000;
      data.num_classes = 65;
    }
    if (data.rows == 0)
      data.rows = hints.batch;
    data.split_sizes = {data.rows, 0, 0};
    using enum schema::DType;
    schema::FieldT input =
        schema::makeField(F32, data.shape.empty() ? std::vector{hints.inputWidth} : data.shape);
    schema::FieldT target = data.num_classes > 0 ? schema::makeField(I32, {})
                                                 : schema::makeField(F32, {hints.outputWidth});
    if (data.context > 0)
      input = target = schema::makeField(I32, {data.context});
    if (data.inputs.empty())
      schema::addInput(data, input);
    if (!data.target)
      data.target = std::make_unique<schema::FieldT>(data.autoencodes ? *data.inputs[0] : target);
    if (data.target->type == I32)
      data.target_kind = schema::TargetKind::Labels;
    return {};
  }
  int64_t countClasses(const LoweredProgram &) override { return 2; }
  int64_t countInputRows(const LoweredProgram &, const std::string &) override { return 0; }
  std::optional<schema::PreprocessingT> preprocessingIn(const std::string &, size_t) override {
    return {};
  }
};

std::string summaryOf(const Statement &statement) {
  const auto withModel = [&](std::string_view verb, std::string_view rest = "") {
    const schema::ProgramT &program = statement.program->program;
    return fmt::format("{} {}{}{}", verb, program.model, program.training ? "" : " (untrained)",
                       rest);
  };
  using namespace action;
  return std::visit(
      lang::Overloaded{[](const Print &it) { return it.text; },
                       [](const PrintTensors &it) { return llvm::join(it.pieces, "<tensor>"); },
                       [](const SaveTensor &it) { return "save a tensor to " + it.path; },
                       [&](const Train &) { return withModel("train"); },
                       [&](const Save &it) { return withModel("save", " to " + it.path); },
                       [&](const Load &) { return withModel("load"); },
                       [&](const InferRows &it) {
                         return withModel("infer", fmt::format(" on {} rows", it.rows.size()));
                       },
                       [&](const InferFile &it) { return withModel("infer", " to " + it.output); },
                       [&](const Generate &) { return withModel("generate"); }},
      statement.action);
}

std::string nameOf(mlir::DictionaryAttr attributes) {
  if (auto state = attributes.getAs<mlir::StringAttr>(vt::kStateAttr))
    return state.str();
  auto port = attributes.getAs<vt::PortAttr>(vt::kPortAttr);
  return schema::snakeCase(schema::EnumNameRole(port.getRole())) +
         (port.getName().empty() ? "" : ":" + port.getName().str());
}

std::string scriptComputing(const std::string &expression, const std::string &definitions) {
  return fmt::format("{}\nmodel m\n    result = state({})\n    fn forward(x)\n        return x\n"
                     "save m as \"w\"\n",
                     definitions, expression);
}

} // namespace

testing::Matcher<Numbers> near(const Numbers &expected, double tolerance) {
  std::vector<testing::Matcher<double>> each;
  for (double value : expected)
    each.push_back(testing::DoubleNear(value, tolerance * std::max(1.0, std::abs(value))));
  return testing::ElementsAreArray(each);
}

Evaluated::Evaluated(const std::string &text, const Options &options) {
  lang::Diagnostics diagnostics;
  FakeHost host;
  script_ =
      evaluate(sources_.add("test.vt", text), options, host, context(), sources_, diagnostics);
  std::ranges::transform(script_.statements, std::back_inserter(log), summaryOf);
  failed = diagnostics.hasErrors();
  for (const lang::Diagnostic &it : diagnostics.all()) {
    EXPECT_FALSE(it.span && it.span.file->name().starts_with("std/")) << lang::render(it);
    messages.push_back(fmt::format("{}: {}{}{}", it.span ? it.span.start().line : 0,
                                   it.severity == lang::Severity::Warning ? "warning: " : "",
                                   it.message, it.hint.empty() ? "" : " | " + it.hint));
  }
  for (const auto &lowered : script_.programs)
    EXPECT_TRUE(mlir::succeeded(mlir::verify(*lowered->graph)));
}

const LoweredProgram &Evaluated::program(size_t index) const {
  if (index >= script_.programs.size())
    throw std::runtime_error("no such program; " + testing::PrintToString(messages));
  return *script_.programs[index];
}

std::string Evaluated::setting(const std::string &name, size_t index) const {
  for (const auto &it : program(index).program.settings)
    if (it->name == name)
      return fmt::format("{} ({})", it->value, it->origin);
  return "absent";
}

std::vector<std::string> Evaluated::stateNames() const {
  std::vector<std::string> names;
  for (vt::StateOp state : program().graph.get().getOps<vt::StateOp>())
    names.push_back(state.getName().str());
  return names;
}

std::string Evaluated::graphText() const {
  std::string text;
  llvm::raw_string_ostream(text) << program().graph.get();
  return text;
}

Machine::Machine(const std::string &text, const Options &options)
    : script(text, options), graph_(script.program().graph.get().clone()) {
  mlir::PassManager passes(&context());
  vt::addDifferentiationPasses(passes);
  if (mlir::failed(passes.run(*graph_)))
    throw std::runtime_error("differentiation failed");
  call("init_weights", {{"key1", {static_cast<double>(script.program().seed)}}});
  if (script.program().program.training)
    call("init_optimizer");
}

Tensors Machine::call(const std::string &entry, Tensors inputs) {
  auto function = graph_->lookupSymbol<mlir::func::FuncOp>(entry);
  inputs.insert(state.begin(), state.end());
  if (const auto &training = script.program().program.training)
    inputs.insert({"learning_rate", {training->lr}});
  for (mlir::BlockArgument argument : function.getArguments())
    if (nameOf(function.getArgAttrDict(argument.getArgNumber())) == "input")
      inputs.insert({"live_rows", {static_cast<double>(vt::shapeOf(argument).front())}});

  std::vector<reference::Tensor> arguments;
  for (mlir::BlockArgument argument : function.getArguments()) {
    Numbers &values = arguments.emplace_back(reference::Tensor::zeros(argument.getType())).values;
    for (auto [index, value] :
         llvm::enumerate(inputs[nameOf(function.getArgAttrDict(argument.getArgNumber()))]))
      values.at(index) = static_cast<float>(value);
  }
  auto results = reference::run(function, arguments);
  if (!results)
    throw std::runtime_error(llvm::toString(results.takeError()));

  Tensors outputs;
  for (auto [index, result] : llvm::enumerate(*results)) {
    mlir::DictionaryAttr attributes = function.getResultAttrDict(index);
    std::string name = nameOf(attributes);
    if (name == "prediction")
      name += fmt::format(":{}", index);
    (attributes.contains(vt::kStateAttr) ? state : outputs)[name] = result.values;
  }
  return outputs;
}

Tensors Machine::train(Tensors inputs) {
  inputs.insert({"step", {step_++}});
  return call("train", std::move(inputs));
}

Numbers compute(const std::string &expression, const std::string &definitions) {
  return Machine(scriptComputing(expression, definitions)).state.at("result");
}

std::string errorOf(const std::string &text, const Options &options) {
  std::vector<std::string> errors = Evaluated(text, options).messages;
  std::erase_if(errors, [](const std::string &it) { return it.find(": warning: ") != it.npos; });
  return errors.size() == 1 ? errors.front() : fmt::format("{} errors", errors.size());
}

std::string errorIn(const std::string &expression) {
  std::string error = errorOf(scriptComputing(expression, ""));
  return error.starts_with("3: ") ? error.substr(3) : "elsewhere: " + error;
}

} // namespace voltaic::frontend::test
