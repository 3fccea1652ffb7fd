// ResNet and ResNeXt, under the names of torchvision and timm, and of transformers.
#include "compiler/driver/extract/Draft.h"
#include "compiler/driver/extract/Members.h"
#include "compiler/driver/extract/Parts.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"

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
void requirePlainVariant(const Pretrained &model) {
  constexpr size_t kMaxNameBytes = 100;
  static const std::regex plain(R"((wide_)?(resnet|resnext)\d+(_2|_\d+x\d+d)?)");
  const std::string name = model.text("architecture").value_or("resnet18");
  if (name.size() > kMaxNameBytes || !std::regex_match(name, plain))
    rt::fail("it is a {}, and only the plain ResNet and ResNeXt are known", rt::excerpt(name));
  model.requireKind("model_type", "resnet");
}

/// timm passes `model_args` to the model's constructor. Its other fields describe the images.
void setOptionsOfTimm(Draft &draft, const Pretrained &model) {
  model.requireText("model_args.global_pool", {"avg", "max"});
  const std::string pooling = model.text("model_args.global_pool").value_or("avg");
  if (model.text("global_pool").value_or(pooling) != pooling)
    rt::fail("`global_pool` in {} is not `{}`, which timm would use; give the right one in "
             "`model_args` too",
             model.settingsOrigin(), pooling);
  draft.setFlag("pools_by_max", pooling == "max");
  draft.setNumber("head_dropout", model.dropoutRate("model_args.drop_rate").value_or(0));
  draft.addActivation(model.text("model_args.act_layer").value_or("relu"));

  model.requireNumber("model_args.output_stride", 32);
  for (const char *key : {"drop_path_rate", "drop_block_rate", "avg_down", "replace_stem_pool"})
    model.requireNumber(fmt::format("model_args.{}", key), 0);
  model.requireNumber("model_args.block_reduce_first", 1);
  model.requireNumber("model_args.down_kernel_size", 1);
  model.requireText("model_args.stem_type", {""});
  model.requireText("model_args.norm_layer", {"batchnorm", "batchnorm2d"});

  for (const char *statistic : {"mean", "std"}) {
    std::vector<double> values;
    while (const auto value =
               model.number(fmt::format("pretrained_cfg.{}.{}", statistic, values.size())))
      values.push_back(*value);
    if (!values.empty())
      draft.set(fmt::format("image_{}", statistic), fmt::format("{}", values),
                "of each channel, in the publisher's images");
  }
}

/// The sizes among `model_args` show in the tensors. Older configs have no `pretrained_cfg`, and
/// keep its fields at the top.
constexpr const char *kHarmlessInTimm =
    "pretrained_cfg.* num_classes num_features label_names.* label_descriptions.* labels.* "
    "model_args.num_classes model_args.in_chans model_args.layers.* model_args.channels.* "
    "model_args.cardinality model_args.base_width model_args.stem_width model_args.zero_init_last "
    "url hf_hub* *input_size.* fixed_input_size pool_size.* *crop_pct crop_mode interpolation "
    "mean.* std.* first_conv classifier";

void setOptionsOfTransformers(Draft &draft, const Pretrained &model) {
  draft.setFlag("first_stage_shrinks", model.number("downsample_in_first_stage").value_or(0) != 0);
  draft.setFlag("strides_first", model.number("downsample_in_bottleneck").value_or(0) != 0);
  model.requireText("hidden_act", {"relu"});
  model.requireText("architectures.0", {"ResNetForImageClassification", "ResNetModel"});
  model.requireNumber("is_encoder_decoder", 0);
  model.requireNumber("add_cross_attention", 0);
}

void setStages(Draft &draft, const Pretrained &model, const Naming &naming) {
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
  if (naming.isOfTransformers) {
    model.requireText("layer_type", {hasBottlenecks ? "bottleneck" : "basic"});
    for (size_t stage = 0; stage < depths.size(); ++stage) {
      model.requireSize(fmt::format("depths.{}", stage), depths[stage]);
      model.requireSize(fmt::format("hidden_sizes.{}", stage), widths[stage]);
    }
  }
  draft.set("depths", fmt::format("{}", depths));
  draft.set("inner_widths", fmt::format("{}", innerWidths));
  draft.set("widths", fmt::format("{}", widths));
  draft.setFlag("has_bottlenecks", hasBottlenecks);
  if (!naming.isOfTransformers)
    draft.set("cardinality", std::to_string(shapeOf(0, 0)[0] / shapeOf(0, 1)[1]));
}

void addNet(Draft &draft, const Pretrained &model, const Naming &naming) {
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

std::optional<Draft> draftResNet(const Pretrained &model) {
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
    model.requireSize("num_channels", stem[1]);
    model.requireSize("embedding_size", stem[0]);
    setOptionsOfTransformers(draft, model);
  } else {
    if (isForSmallImages)
      draft.guess("stem_shrinks", "false");
    else
      draft.setFlag("stem_shrinks", true);
    setOptionsOfTimm(draft, model);
  }
  draft.setNumber(
      "image_size",
      model.number("pretrained_cfg.input_size.1").value_or(isForSmallImages ? 32 : 224));
  draft.add(naming.isOfTransformers ? parts::resnet_transformers : parts::resnet);
  addNet(draft, model, naming);
  model.requireAllKnown(
      naming.isOfTransformers
          ? fmt::format("{} out_features.* out_indices.* stage_names.* image_size",
                        kBookkeepingOfTransformers)
          : kHarmlessInTimm);
  return draft;
}

} // namespace voltaic::extract
