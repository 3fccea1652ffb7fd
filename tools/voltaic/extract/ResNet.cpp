// ResNet and ResNeXt, under the names of torchvision and timm, and of transformers.
#include "runtime/core/Error.h"
#include "runtime/support/Console.h"
#include "tools/voltaic/extract/Draft.h"
#include "tools/voltaic/extract/Members.h"
#include "tools/voltaic/extract/Parts.h"

#include <fmt/ranges.h>

#include <regex>

namespace voltaic::extract {
namespace {

/// How a library names the convolutions.
struct Naming {
  std::string trunk;
  bool isOfTransformers;

  std::string stem() const {
    return trunk + (isOfTransformers ? "embedder.embedder.convolution.weight" : "conv1.weight");
  }
  /// These all count from 0. A stage's path is followed by a block's number, and that by `inBlock`.
  std::string stage(size_t index) const {
    return isOfTransformers ? fmt::format("{}encoder.stages.{}.layers.", trunk, index)
                            : fmt::format("{}layer{}.", trunk, index + 1);
  }
  std::string inBlock(int index) const {
    return isOfTransformers ? fmt::format(".layer.{}.convolution.weight", index)
                            : fmt::format(".conv{}.weight", index + 1);
  }
};

/// Some of timm's variants, such as those that blur, have the very tensors of the plain ones.
void requirePlainVariant(const Published &model) {
  constexpr size_t kLongestName = 100;
  static const std::regex plain(R"((wide_)?(resnet|resnext)\d+(_2|_\d+x\d+d)?)");
  const std::string name = model.text("architecture").value_or("resnet18");
  if (name.size() > kLongestName || !std::regex_match(name, plain))
    rt::fail("it is a {}, and only the plain ResNet and ResNeXt are known", rt::excerpt(name));
  model.requireKind("model_type", "resnet");
  model.requireKind("hidden_act", "relu");
  model.requireKind("global_pool", "avg");
}

void setStages(Draft &draft, const Published &model, const Naming &naming) {
  const bool hasBottlenecks = model.has(naming.stage(0) + "0" + naming.inBlock(2));
  const auto shapeOf = [&](size_t stage, int conv) {
    return model.shapeOf(naming.stage(stage) + "0" + naming.inBlock(conv), 4);
  };
  std::vector<int64_t> depths, innerWidths, widths;
  while (const int64_t depth =
             model.countNumbered(naming.stage(depths.size()), naming.inBlock(0))) {
    innerWidths.push_back(shapeOf(depths.size(), 0)[0]);
    widths.push_back(shapeOf(depths.size(), hasBottlenecks ? 2 : 1)[0]);
    depths.push_back(depth);
  }
  draft.set("depths", fmt::format("{}", depths));
  draft.set("inner_widths", fmt::format("{}", innerWidths));
  draft.set("widths", fmt::format("{}", widths));
  draft.setFlag("has_bottlenecks", hasBottlenecks);
  if (!naming.isOfTransformers)
    draft.set("cardinality", std::to_string(shapeOf(0, 0)[0] / shapeOf(0, 1)[1]));
}

void addNet(Draft &draft, const Published &model, const Naming &naming) {
  const std::string headName = naming.isOfTransformers ? "classifier.1." : "fc.";
  const std::optional<std::string> beforeHead = model.prefixOf(headName + "weight");
  Members members;
  members.add(naming.trunk, "trunk()");
  if (beforeHead) {
    draft.set("classes", std::to_string(model.shapeOf(*beforeHead + headName + "weight", 2)[0]));
    members.add(*beforeHead + headName, "linear(widths[-1], classes)");
  }
  draft.add(fmt::format(
      "{}\n    fn forward(images, features=false)\n        x = {}(images)\n"
      "        return {}\n",
      members.declareNet(), members.reach(naming.trunk),
      beforeHead ? fmt::format("x if features else {}(x)", members.reach(*beforeHead + headName))
                 : "x"));
  draft.add("dataset sample\n    shape channels image_size image_size\n    batch 1\n");
}

} // namespace

std::optional<Draft> draftResNet(const Published &model) {
  Naming naming{"", /*isOfTransformers=*/false};
  std::optional<std::string> trunk = model.prefixOf(naming.stage(0) + "0" + naming.inBlock(0));
  if (!trunk) {
    naming.isOfTransformers = true;
    trunk = model.prefixOf(naming.stage(0) + "0" + naming.inBlock(0));
  }
  if (!trunk)
    return std::nullopt;
  naming.trunk = *trunk;
  requirePlainVariant(model);

  Draft draft("ResNet");
  const std::vector<int64_t> &stem = model.shapeOf(naming.stem(), 4);
  draft.set("channels", std::to_string(stem[1]));
  draft.set("stem_width", std::to_string(stem[0]));
  draft.set("stem_kernel", std::to_string(stem[2]));
  setStages(draft, model, naming);
  // A small first kernel marks the variant for small images, which keeps their size.
  const bool isForSmallImages = stem[2] < 7 && !naming.isOfTransformers;
  if (naming.isOfTransformers) {
    draft.setFlag("first_stage_shrinks",
                  model.number("downsample_in_first_stage").value_or(0) != 0);
    draft.setFlag("strides_first", model.number("downsample_in_bottleneck").value_or(0) != 0);
  } else if (isForSmallImages) {
    draft.guess("stem_shrinks", "false");
  } else {
    draft.setFlag("stem_shrinks", true);
  }
  draft.setNumber(
      "image_size",
      model.number("pretrained_cfg.input_size.1").value_or(isForSmallImages ? 32 : 224));
  draft.add(naming.isOfTransformers ? parts::resnet_transformers : parts::resnet);
  addNet(draft, model, naming);
  return draft;
}

} // namespace voltaic::extract
