// Linear layers in a row, with or without norms between them, under any names.
#include "compiler/driver/extract/Draft.h"
#include "compiler/driver/extract/Members.h"
#include "runtime/abi/Masks.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <set>

namespace voltaic::extract {
namespace {

constexpr size_t kMaxLayers = 500;

struct Layer {
  std::string path;
  /// [out, in] for a linear layer, and [width] for a norm.
  std::vector<int64_t> shape;

  int64_t in() const { return shape.back(); }
  int64_t out() const { return shape.front(); }
  bool isNorm() const { return shape.size() == 1; }
};

using Layers = std::vector<Layer>;

/// Sorts `input` first and `head` last, which the alphabet alone would not do.
int placeByName(const Layer &layer) {
  const auto has = [&](const char *word) { return layer.path.find(word) != std::string::npos; };
  return has("input") ? -1 : has("output") || has("head") ? 1 : 0;
}

/// Lists the linear layers and norms by name, with 10 after 9. It gives none if the file has a
/// tensor of any other kind of layer.
Layers findLayers(const Pretrained &model) {
  static const std::set<std::string> others{"bias", "running_mean", "running_var",
                                            "num_batches_tracked"};
  Layers layers;
  for (const rt::ListedTensor &listed : model.tensors()) {
    const rt::Tensor &tensor = listed.tensor;
    const std::string path = tensor.name.substr(0, tensor.name.rfind('.') + 1);
    const std::string role = tensor.name.substr(path.size());
    if (role == "weight" && (tensor.shape.size() == 1 || tensor.shape.size() == 2))
      layers.push_back({path, tensor.shape});
    else if (!others.contains(role) && !tensor.name.ends_with(schema::kMaskSuffix))
      return {};
  }
  std::ranges::sort(layers, [](const Layer &left, const Layer &right) {
    if (const int order = placeByName(left) - placeByName(right))
      return order < 0;
    return strverscmp(left.path.c_str(), right.path.c_str()) < 0;
  });
  return layers;
}

/// Orders the layers so that each takes what the one before gives, following the names as far as
/// it can. It gives none if it finds no such order.
Layers chain(const Layers &linears) {
  for (size_t first = 0; first < linears.size(); ++first) {
    Layers left = linears, ordered{linears[first]};
    left.erase(left.begin() + first);
    while (!left.empty()) {
      const auto next = std::ranges::find(left, ordered.back().out(), &Layer::in);
      if (next == left.end())
        break;
      ordered.push_back(*next);
      left.erase(next);
    }
    if (left.empty())
      return ordered;
  }
  return {};
}

/// Whether two layers of one input size are told apart by more than their numbers.
bool leavesOrderOpen(const Layers &linears) {
  std::map<int64_t, std::string> wordsOfSize;
  return std::ranges::any_of(linears, [&](const Layer &layer) {
    std::string words = layer.path;
    std::erase_if(words, [](unsigned char c) { return std::isdigit(c); });
    return wordsOfSize.try_emplace(layer.in(), words).first->second != words;
  });
}

/// Each norm goes after the next linear layer of its width. If one cannot, the result is empty.
Layers withNorms(const Layers &linears, const Layers &norms) {
  Layers all;
  auto norm = norms.begin();
  for (const Layer &linear : linears) {
    all.push_back(linear);
    if (norm != norms.end() && norm->in() == linear.out())
      all.push_back(*norm++);
  }
  return norm == norms.end() ? all : Layers();
}

std::string expressionFor(const Layer &layer, const Pretrained &model) {
  const char *bias = model.has(layer.path + "bias") ? "" : ", bias=false";
  if (!layer.isNorm())
    return fmt::format("linear({}, {}{})", layer.in(), layer.out(), bias);
  if (model.has(layer.path + "running_mean"))
    return fmt::format("batchnorm({})", layer.in());
  return fmt::format("layernorm({}{})", layer.in(), bias);
}

void setActivation(Draft &draft, const Pretrained &model) {
  for (const char *key : {"activation", "activation_function", "hidden_act"})
    if (const std::optional<std::string> name = model.text(key)) {
      draft.addActivation(*name);
      draft.add("activation_function = activate\n");
      return;
    }
  draft.guess("activation_function", "relu");
}

} // namespace

std::optional<Draft> draftMlp(const Pretrained &model) {
  Layers linears, norms;
  for (Layer &layer : findLayers(model))
    (layer.isNorm() ? norms : linears).push_back(std::move(layer));
  if (linears.size() > kMaxLayers)
    return std::nullopt;
  const Layers ordered = chain(linears);
  const Layers layers = withNorms(ordered, norms);
  if (layers.empty())
    return std::nullopt;

  Draft draft("MLP");
  if (linears.size() > 1)
    setActivation(draft, model);
  // These tensors can be those of any network, so any setting but a size may matter.
  model.requireAllKnown("*size *sizes.* *dim *dims.* *features *classes *layers *width");
  if (!norms.empty())
    draft.guesses.emplace_back("that each norm comes before the activation");
  if (!std::ranges::equal(ordered, linears, {}, &Layer::path, &Layer::path) ||
      leavesOrderOpen(linears))
    draft.guesses.emplace_back("the order of the layers");

  Members members;
  std::set<std::string> aliased;
  for (const Layer &layer : layers) {
    std::string expression = expressionFor(layer, model);
    // A member named `linear` would hide the library's from the members after it.
    const std::string kind = expression.substr(0, expression.find('('));
    const auto hides = [&](const Layer &it) {
      return ("." + it.path).find("." + kind + ".") != std::string::npos;
    };
    if (std::ranges::any_of(layers, hides)) {
      if (aliased.insert(kind).second)
        draft.set("_" + kind, kind);
      expression.insert(0, "_");
    }
    members.add(layer.path, expression);
  }
  std::string steps;
  for (size_t index = 0; index < layers.size(); ++index) {
    const bool activates = index + 1 < layers.size() && !layers[index + 1].isNorm();
    const std::string call = members.reach(layers[index].path) + "(x)";
    steps +=
        fmt::format("        x = {}\n", activates ? "activation_function(" + call + ")" : call);
  }
  draft.add(fmt::format("{}\n    fn forward(x)\n        x = flatten(x)\n{}        return x\n",
                        members.declareNet(), steps));
  draft.add(fmt::format("dataset sample\n    shape {}\n", layers.front().in()));
  return draft;
}

} // namespace voltaic::extract
