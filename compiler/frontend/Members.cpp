// Names a model's weights and state by the members that lead to them.
#include "compiler/frontend/Lowering.h"

#include <llvm/ADT/StringSet.h>

namespace voltaic::frontend {
namespace {

class Collector {
public:
  explicit Collector(Interpreter &interpreter) : interpreter_(interpreter) {}

  Members members;

  void visitInstance(const Instance &instance, const std::string &path, int depth) {
    if (!seen_.insert(&instance).second)
      return;
    if (instance.settings)
      members.models.push_back(&instance);
    for (const auto &[key, binding] : instance.scope->bindings)
      visit(binding.value, key.first.starts_with("_") ? path : join(path, key.first), depth + 1);
  }

private:
  static std::string join(const std::string &path, std::string_view name) {
    return path.empty() ? std::string(name) : fmt::format("{}.{}", path, name);
  }

  void visit(const Value &value, const std::string &path, int depth) {
    interpreter_.spend(1);
    if (depth > kMaxCalls)
      throw Error("a model's members nest more than {} deep", kMaxCalls);
    if (const auto *tensor = value.as<Tensor>()) {
      add(interpreter_.tape().findPersistent(tensor->value), path);
    } else if (const auto *reference = value.as<StateRef>()) {
      add(reference->state, path);
    } else if (const auto *instance = value.as<InstancePtr>()) {
      visitInstance(**instance, path, depth);
    } else if (const auto *list = value.as<ListPtr>()) {
      for (auto [index, item] : llvm::enumerate((*list)->items))
        visit(item, join(path, std::to_string(index)), depth + 1);
    }
  }

  void add(Persistent *tensor, const std::string &path) {
    if (!tensor || !seen_.insert(tensor).second)
      return;
    if (path.empty() || !names_.insert(path).second)
      throw Error("this tensor has no name of its own")
          .at(tensor->span)
          .help("a member that starts with `_` adds nothing to a weight's name");
    members.tensors.push_back({path, tensor});
  }

  Interpreter &interpreter_;
  llvm::DenseSet<const void *> seen_;
  llvm::StringSet<> names_;
};

} // namespace

Members collectMembers(Interpreter &interpreter, const Instance &model) {
  Collector collector(interpreter);
  collector.visitInstance(model, "", 0);
  return std::move(collector.members);
}

} // namespace voltaic::frontend
