// Builds `print`, and the small program that each statement about tensors gets for itself.
#include "compiler/frontend/ScriptBuilder.h"

namespace voltaic::frontend {
namespace {

/// A value as text with a gap for each tensor.
struct Printout {
  void add(const Value &value) {
    if (tensorsIn(value).empty()) {
      // The value is shown as an item of a list, so that text keeps its quotes.
      pieces.back() += llvm::StringRef(show(makeList({value}))).drop_front().drop_back();
    } else if (const auto *list = value.as<ListPtr>()) {
      for (auto [index, item] : llvm::enumerate((*list)->items)) {
        pieces.back() += index == 0 ? "[" : ", ";
        add(item);
      }
      pieces.back() += "]";
    } else {
      tensors.push_back(read(value).as<Tensor>()->value);
      pieces.emplace_back();
    }
  }

  std::vector<std::string> pieces{""};
  std::vector<mlir::Value> tensors = {};
};

} // namespace

/// Lists the models that statements have used, and then the global ones from last to first, since a
/// later model may contain an earlier one.
std::vector<std::pair<std::string, InstancePtr>> ScriptBuilder::namedModels() {
  std::vector<std::pair<std::string, InstancePtr>> models;
  for (const UsePtr &use : uses_)
    models.emplace_back(use->name, use->model);
  for (const auto &[key, binding] : llvm::reverse(interpreter_.globals()->bindings))
    if (const auto *model = binding.value.as<InstancePtr>(); model && (*model)->settings)
      models.emplace_back(key.first.str(), *model);
  return models;
}

ScriptBuilder::ProgramPtr ScriptBuilder::lowerComputation(llvm::ArrayRef<mlir::Value> tensors) {
  lang::Span span = tape_.here;
  llvm::SetVector<Persistent *> missing = tape_.originsOf(tensors).persistents;
  llvm::DenseSet<const Persistent *> taken;
  std::vector<NamedTensor> named;
  const Instance *firstModel = nullptr;
  for (const auto &[name, model] : namedModels()) {
    std::vector<NamedTensor> members = collectMembers(interpreter_, *model).tensors;
    if (llvm::none_of(members, [&](const NamedTensor &it) { return missing.contains(it.tensor); }))
      continue;
    warnIfUntrained(name, *model);
    firstModel = firstModel ? firstModel : model.get();
    for (const NamedTensor &member : members) {
      Persistent *tensor = member.tensor;
      missing.remove(tensor);
      if (!taken.insert(tensor).second)
        continue;
      named.push_back({member.name, tensor, name});
      const Maybe &seed = model->settings->seed;
      tensor->seed = seed ? std::optional(options_.seed.value_or(seed->integer())) : std::nullopt;
    }
  }
  preprocessing_.requireCurrentCalls(tensors);
  std::vector<StatisticsTensor> statistics;
  for (Persistent *loose : missing) {
    named.push_back({std::to_string(identityOf(*loose)), loose});
    if (const StatisticsTensor *held = preprocessing_.statisticsIn(loose))
      statistics.emplace_back(*held).name = named.back().name;
  }

  Lowering lowering(interpreter_, std::move(named));
  interpreter_.moveTo(span);
  std::vector<Port> results;
  for (auto [index, tensor] : llvm::enumerate(tensors))
    results.push_back({tensor, Role::Prediction, std::to_string(index)});
  lowering.addComputation({EntryKind::Compute}, std::move(results));
  std::shared_ptr<LoweredProgram> lowered =
      newProgram(fmt::format("line {}", span.start().line), lowering, firstModel);
  lowered->statistics = std::move(statistics);
  // With the seed of the last `train`, random tensors have the values that its dataset had.
  if (!script_.programs.empty())
    lowered->seed = script_.programs.back()->seed;
  return lowered;
}

void ScriptBuilder::print(const lang::Print &node, const ScopePtr &scope) {
  Value value = read(interpreter_.evaluate(*node.value, scope));
  if (preprocessing_.isProbing())
    return;
  interpreter_.moveTo(node.value->span);
  lang::Span span = tape_.here;
  if (!tensorsIn(value).empty()) {
    if (interpreter_.trace())
      throw Error("a tensor cannot be printed during a step")
          .help("`print x.shape` shows its shape, and `record(\"name\", mean(x))` logs a number");
    Printout printout;
    printout.add(value);
    return addStatement(
        {span, action::PrintTensors{printout.pieces}, lowerComputation(printout.tensors)});
  }
  std::string text = show(value);
  interpreter_.spendOnText(text);
  addStatement({span, action::Print{std::move(text)}});
  if (!diagnostics_.hasErrors())
    statementsBeforeError_ = script_.statements.size();
}

} // namespace voltaic::frontend
