#include "compiler/frontend/Datasets.h"

namespace voltaic::frontend {
namespace {

const BlockKind kDataset{"dataset",
                         {"type", "source", "test_source", "label_col", "num_classes", "shape",
                          "rows", "batch", "val_split", "shuffle", "context"},
                         {"inputs", "targets", "test_inputs", "test_targets", "target_cols",
                          "ignore_cols", "id_cols", "horizon", "standardize", "augment"},
                         {"source", "test_source", "label_col"}};

void readKind(Properties &properties, schema::DatasetT &dataset) {
  std::string type = textOf(properties.symbol(
      "type", {"synthetic", "xor", "mnist", "fashion_mnist", "cifar10", "tiny_shakespeare"}));
  if (type == "cifar10" || type == "tiny_shakespeare")
    properties.fail("type", Error::unsupported(fmt::format("the dataset `{}`", type)));
  if (type == "mnist" || type == "fashion_mnist") {
    dataset.kind = schema::DatasetKind::Named;
    dataset.named = type;
  } else if (properties.has("source")) {
    dataset.kind = schema::DatasetKind::Table;
    properties.warn("type", "`type` is ignored, because the dataset has a `source`");
  } else {
    dataset.kind = type == "xor" ? schema::DatasetKind::Xor : schema::DatasetKind::Synthetic;
  }
}

void dropWhatDoesNotApply(Properties &properties, schema::DatasetKind kind) {
  using enum schema::DatasetKind;
  auto onlyFor = [&](std::string_view key, bool applies, std::string_view which) {
    if (applies)
      return;
    properties.warn(key, fmt::format("`{}` is ignored: it applies only to {}", key, which));
    properties.drop(key);
  };
  onlyFor("label_col", kind == Table, "a table");
  onlyFor("test_source", kind == Table, "a table");
  onlyFor("shape", kind == Synthetic || kind == Table, "synthetic data or a table");
  onlyFor("rows", kind == Synthetic || kind == Xor, "synthetic or XOR data");
  onlyFor("num_classes", kind == Synthetic || properties.has("label_col"),
          "synthetic data or a table with `label_col`");
}

std::string readColumn(Properties &properties, std::string_view key) {
  return textOf(properties.readOne(key, [&](const lang::Expr &expr) {
    Value column = properties.toValueOrWord(expr);
    return column.is<TextPtr>() ? column
                                : Value{properties.toIntegerIn(expr, key, 0, kMaxElements)};
  }));
}

DatasetPtr readDataset(const BlockContext &context, const lang::Dataset &dataset) {
  Properties properties(context.interpreter, context.overrides, context.scope, kDataset,
                        dataset.name.text, dataset.properties);
  auto result = std::make_shared<Dataset>();
  result->span = dataset.name.span;
  result->batch = properties.integer("batch", 1);
  schema::DatasetT &declared = result->declared;
  declared.name = dataset.name.text;
  readKind(properties, declared);
  dropWhatDoesNotApply(properties, declared.kind);
  declared.source = textOf(properties.path("source"));
  declared.test_source = textOf(properties.path("test_source"));
  declared.label_col = readColumn(properties, "label_col");
  declared.num_classes = integerOr(properties.integer("num_classes", 2), 0);
  declared.rows = integerOr(properties.integer("rows", 1), 0);
  if (Maybe shape = properties.sizes("shape"))
    llvm::append_range(declared.input_shape, toIntegers(shape->value, ""));
  if (Maybe context = properties.integer("context", 1)) {
    if (declared.kind != schema::DatasetKind::Synthetic || declared.num_classes == 0)
      properties.fail("context", Error::unsupported("`context` without `num_classes`"));
    declared.input_shape = declared.target_shape = {context->integer()};
  }
  if (Maybe split = properties.number("val_split", Range::Fraction))
    declared.val_split = split->number();
  Maybe shuffle = properties.flag("shuffle");
  declared.shuffle = shuffle ? shuffle->flag() : declared.kind == schema::DatasetKind::Named;
  properties.finish();
  if (properties.has("shape")) {
    context.interpreter.moveTo(properties.span("shape"));
    checkShape(declared.input_shape);
  }
  return result;
}

} // namespace

void Datasets::declare(const BlockContext &context, const lang::Dataset &node) {
  Scope &globals = *context.interpreter.globals();
  if (globals.find(node.name.text, Namespace::Dataset))
    throw Error("the dataset `{}` is declared a second time", node.name.text);
  all_.push_back(readDataset(context, node));
  globals.bind(node.name.text, Namespace::Dataset, {{all_.back()}});
}

Value Datasets::member(const Dataset &dataset, const std::string &name) {
  const std::vector<std::string> members{"shape", "rows", "num_classes"};
  if (name == "vocab")
    throw Error::unsupported("text data, which has a `vocab`,");
  if (!llvm::is_contained(members, name))
    throw Error("a dataset has no member `{}`", name).suggest(name, members);
  const schema::DatasetT &data = describeAlone(dataset);
  if (name == "shape" && !data.input_shape.empty())
    return makeIntegers(data.input_shape);
  int64_t count = name == "rows" ? data.rows : data.num_classes;
  if (name == "shape" || count <= 0)
    throw Error("the dataset `{}` does not tell its `{}`", data.name, name);
  return {count};
}

void Datasets::askHost(schema::DatasetT &data, const DatasetHints &hints, lang::Span span) {
  try {
    for (std::string &warning : host_.describe(data, hints))
      diagnostics_.warning(span, std::move(warning));
  } catch (const std::exception &error) {
    throw Error("{}", error.what()).at(span);
  }
}

const schema::DatasetT &Datasets::describeAlone(const Dataset &dataset) {
  if (auto found = described_.find(&dataset); found != described_.end())
    return found->second;
  schema::DatasetT data = dataset.declared;
  int64_t batch = dataset.batch ? dataset.batch->integer() : kDefaultBatch;
  if (data.kind != schema::DatasetKind::Synthetic)
    askHost(data, {widthOf(data.input_shape), 0, batch}, dataset.span);
  else if (data.rows == 0)
    data.rows = batch;
  return described_[&dataset] = std::move(data);
}

schema::DatasetT Datasets::describeFor(const Dataset &dataset, const ModelSettings &model,
                                       const TrainSettings &settings, Lowering &lowering) {
  schema::DatasetT data = dataset.declared;
  DatasetHints hints{widthOf(data.input_shape), 0, settings.batch};
  if (!model.layers.empty()) {
    hints.inputWidth = model.layers.front();
    hints.outputWidth = model.layers.back();
  } else if (data.kind == schema::DatasetKind::Synthetic) {
    if (data.input_shape.empty())
      throw Error("synthetic data needs a `shape`, because the model has no `layers`")
          .at(dataset.span);
    if (data.num_classes == 0) {
      data.target_shape = lowering.probeOutput(settings.training.rows_per_step, data.input_shape);
      hints.outputWidth = llvm::product_of(data.target_shape);
    }
  }
  askHost(data, hints, dataset.span);
  return data;
}

} // namespace voltaic::frontend
