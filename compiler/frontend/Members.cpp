#include "compiler/frontend/Members.h"

#include "lang/Lexer.h"

#include <llvm/ADT/StringSet.h>

#include <fnmatch.h>

namespace voltaic::frontend {
namespace {

class MemberWalk {
public:
  MemberWalk(Interpreter &interpreter, const Instance &model, bool labels)
      : found{{}, {&model}}, interpreter_(interpreter), labels_(labels) {
    enter(model, "", 0);
  }

  Members found;

private:
  void enter(const Instance &instance, const std::string &path, int depth) {
    seen_.insert(&instance);
    for (const auto &[key, binding] : instance.scope->bindings)
      visit(binding.value, key.first.starts_with("_") ? path : join(path, partFor(key.first)),
            depth + 1);
  }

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
      else
        found.computed.push_back(tensor->value);
    } else if (const auto *reference = value.as<StateRef>()) {
      visit(*reference->state, path);
    } else if (const auto *inner = value.as<InstancePtr>();
               inner && !seen_.contains(inner->get())) {
      if ((*inner)->settings)
        found.models.push_back(inner->get());
      if ((*inner)->settings && labels_)
        (*inner)->path = path;
      enter(**inner, path, depth);
    } else if (const auto *list = value.as<ListPtr>()) {
      for (auto [index, item] : llvm::enumerate((*list)->items))
        visit(item, join(path, std::to_string(index)), depth + 1);
    }
  }

  void visit(Persistent &tensor, const std::string &path) {
    if (!seen_.insert(&tensor).second)
      return;
    found.tensors.push_back({path, &tensor});
    if (labels_)
      tensor.path = path;
  }

  Interpreter &interpreter_;
  bool labels_;
  llvm::DenseSet<const void *> seen_;
};

} // namespace

Members findMembers(Interpreter &interpreter, const Instance &model) {
  return MemberWalk(interpreter, model, /*labels=*/false).found;
}

void labelMembers(Interpreter &interpreter, const Instance &model) {
  const MemberWalk walk(interpreter, model, /*labels=*/true);
}

Members collectMembers(Interpreter &interpreter, const Instance &model) {
  Members members = findMembers(interpreter, model);
  llvm::StringSet<> names;
  for (const NamedTensor &member : members.tensors)
    if (member.name.empty() || !names.insert(member.name).second)
      throw Error("this tensor has no name of its own")
          .at(member.tensor->span)
          .help("a member that starts with `_` adds nothing to a weight's name");
  return members;
}

llvm::DenseSet<const Persistent *> matchWeights(const Members &members, const Value &patterns,
                                                std::string_view property) {
  llvm::DenseSet<const Persistent *> found;
  for (const Value &item : toList(patterns, property)) {
    const std::string &pattern = toText(item, "a pattern");
    auto matches = llvm::filter_to_vector(members.tensors, [&](const NamedTensor &it) {
      return it.tensor->kind == vt::StateKind::Weight &&
             fnmatch(pattern.c_str(), it.name.c_str(), 0) == 0;
    });
    if (matches.empty())
      throw Error("no weight matches `{}`", pattern).help("`voltaic info` lists the weights");
    found.insert_range(llvm::map_range(matches, std::mem_fn(&NamedTensor::tensor)));
  }
  return found;
}

std::vector<step::NamedVariable> variablesOf(llvm::ArrayRef<NamedTensor> tensors) {
  std::vector<step::NamedVariable> variables;
  for (const NamedTensor &named : tensors)
    variables.push_back({named.qualifiedName(), named.tensor});
  return variables;
}

} // namespace voltaic::frontend
