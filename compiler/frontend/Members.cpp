#include "compiler/frontend/Members.h"

#include "lang/Lexer.h"

#include <llvm/ADT/StringSet.h>

namespace voltaic::frontend {
namespace {

class MemberWalk {
public:
  MemberWalk(Interpreter &interpreter, const MemberVisitor &visitor)
      : interpreter_(interpreter), visitor_(visitor) {}

  void enter(const Instance &instance, const std::string &path, int depth) {
    seen_.insert(&instance);
    for (const auto &[key, binding] : instance.scope->bindings)
      visit(binding.value, key.first.starts_with("_") ? path : join(path, partFor(key.first)),
            depth + 1);
  }

private:
  /// The member `model_` gives the path `model`, which published weights use but is a keyword.
  static llvm::StringRef partFor(llvm::StringRef member) {
    return member.ends_with("_") && lang::isKeyword(member.drop_back()) ? member.drop_back()
                                                                        : member;
  }

  static std::string join(const std::string &path, std::string_view name) {
    return path.empty() ? std::string(name) : fmt::format("{}.{}", path, name);
  }

  void visit(const Value &value, const std::string &path, int depth) {
    interpreter_.spend(1);
    if (depth > kMaxCalls)
      throw Error("a model's members nest more than {} deep", kMaxCalls);
    if (const auto *tensor = value.as<Tensor>()) {
      if (Persistent *weight = interpreter_.tape().findPersistent(tensor->value))
        visit(*weight, path);
      else if (visitor_.computed)
        visitor_.computed(tensor->value);
    } else if (const auto *reference = value.as<StateRef>()) {
      visit(*reference->state, path);
    } else if (const auto *inner = value.as<InstancePtr>();
               inner && !seen_.contains(inner->get())) {
      if ((*inner)->settings && visitor_.model)
        visitor_.model(**inner, path);
      enter(**inner, path, depth);
    } else if (const auto *list = value.as<ListPtr>()) {
      for (auto [index, item] : llvm::enumerate((*list)->items))
        visit(item, join(path, std::to_string(index)), depth + 1);
    }
  }

  void visit(Persistent &tensor, const std::string &path) {
    if (seen_.insert(&tensor).second && visitor_.persistent)
      visitor_.persistent(tensor, path);
  }

  Interpreter &interpreter_;
  const MemberVisitor &visitor_;
  llvm::DenseSet<const void *> seen_;
};

} // namespace

void visitMembers(Interpreter &interpreter, const Instance &model, const MemberVisitor &visitor) {
  MemberWalk(interpreter, visitor).enter(model, "", 0);
}

void labelMembers(Interpreter &interpreter, const Instance &model) {
  auto label = [](auto &member, const std::string &path) { member.path = path; };
  visitMembers(interpreter, model, {label, label});
}

Members collectMembers(Interpreter &interpreter, const Instance &model) {
  Members members;
  members.models.push_back(&model);
  llvm::StringSet<> names;
  auto addTensor = [&](Persistent &tensor, const std::string &path) {
    if (path.empty() || !names.insert(path).second)
      throw Error("this tensor has no name of its own")
          .at(tensor.span)
          .help("a member that starts with `_` adds nothing to a weight's name");
    members.tensors.push_back({path, &tensor});
  };
  auto addModel = [&](Instance &inner, const std::string &) { members.models.push_back(&inner); };
  visitMembers(interpreter, model, {addTensor, addModel});
  return members;
}

std::vector<step::NamedVariable> variablesOf(llvm::ArrayRef<NamedTensor> tensors) {
  std::vector<step::NamedVariable> variables;
  for (const NamedTensor &named : tensors)
    variables.push_back({named.qualifiedName(), named.tensor});
  return variables;
}

} // namespace voltaic::frontend
