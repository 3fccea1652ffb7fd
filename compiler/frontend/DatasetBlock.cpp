// Reads the properties of a `dataset` block.
#include "compiler/frontend/Datasets.h"
#include "compiler/frontend/Tensors.h"
#include "lang/PropertyNames.h"

namespace voltaic::frontend {
namespace {

using Exprs = Properties::Exprs;
using enum schema::DatasetKind;

const BlockKind kDataset{"dataset",
                         lang::propertiesOf("dataset"),
                         {"source", "test_source", "label_col", "text_col", "inputs", "targets",
                          "test_inputs", "test_targets"}};

class DatasetReader {
public:
  DatasetReader(const BlockContext &context, const lang::Dataset &node)
      : interpreter_(context.interpreter),
        properties_(context, kDataset, node.name.text, node.properties) {
    dataset_->span = node.name.span;
    declared_.name = node.name.text;
  }

  DatasetPtr read() {
    dataset_->batch = properties_.integer("batch", 1);
    readKind();
    refuseWhatDoesNotApply();
    declared_.test_source = textOf(properties_.path("test_source"));
    readSizes();
    readColumns();
    readArrays();
    readRaggedness();
    readLabelShift();
    readPreparation();
    properties_.finish();
    if (properties_.has("shape")) {
      interpreter_.moveTo(properties_.span("shape"));
      checkShape(declared_.shape);
    }
    dataset_->writtenPaths = properties_.writtenPaths;
    return dataset_;
  }

private:
  schema::DatasetKind kindOfSource() const {
    llvm::StringRef source = declared_.source;
    if (properties_.has("text_col") || source.ends_with_insensitive(".jsonl") ||
        source.ends_with_insensitive(".ndjson") || source.ends_with_insensitive(".json"))
      return Ragged;
    if (!properties_.has("context") || source.ends_with_insensitive(".csv") ||
        source.ends_with_insensitive(".tsv"))
      return Table;
    for (std::string_view key : {"label_col", "target_cols", "ignore_cols", "id_cols"})
      if (properties_.has(key))
        return Table;
    source.consume_back(".gz");
    return source.ends_with_insensitive(".npy") ? Tokens : Text;
  }

  void readKind() {
    std::string type = textOf(properties_.symbol(
        "type", {"synthetic", "xor", "mnist", "fashion_mnist", "cifar10", "tiny_shakespeare"}));
    declared_.source = textOf(properties_.path("source"));
    if (!type.empty() && type != "synthetic" && type != "xor") {
      declared_.kind = type == "tiny_shakespeare" ? Text : Named;
      declared_.named = type;
    } else if (properties_.has("source") || properties_.has("inputs")) {
      declared_.kind = properties_.has("source") ? kindOfSource() : Arrays;
      properties_.warn("type", fmt::format("`type` is ignored, because the dataset has {}",
                                           declared_.kind == Arrays ? "`inputs`" : "a `source`"));
    } else {
      declared_.kind = type == "xor" ? Xor : Synthetic;
    }
    if (declared_.kind == Text && !properties_.has("context"))
      properties_.fail("type", Error("a text needs a `context`: the characters in one window"));
    if (declared_.kind == Table && llvm::StringRef(declared_.source).ends_with_insensitive(".npy"))
      properties_.fail("source", Error("an NPY file is a `source` only of tokens, with `context`")
                                     .help("give other arrays as `inputs` and `targets`"));
    if (declared_.kind != Arrays)
      properties_.fail("inputs", Error("a dataset has `inputs`, a `source` or a named `type`, but "
                                       "not two of them"));
  }

  void refuseWhatDoesNotApply() {
    schema::DatasetKind kind = declared_.kind;
    const bool isGenerated = kind == Synthetic || kind == Xor;
    // Such a block has more likely lost its `source` than asked for random rows.
    const bool lacksSource = kind == Synthetic && !properties_.has("type");
    auto onlyFor = [&](std::string_view key, bool applies, std::string_view which) {
      if (applies)
        return;
      // Volta ignores these two where they do not apply, so its scripts get only a warning.
      if (!lacksSource && (key == "num_classes" || (key == "label_col" && isGenerated)))
        properties_.warn(key, fmt::format("`{}` is ignored: it applies only to {}", key, which));
      else
        properties_.fail(key, Error("`{}` applies only to {}", key, which)
                                  .help(lacksSource ? "give the dataset a `source`; without one "
                                                      "its rows are random"
                                                    : "remove it"));
      properties_.drop(key);
    };
    bool isSequence = kind == Text || kind == Tokens;
    for (std::string_view key : {"label_col", "target_cols", "ignore_cols", "id_cols"})
      onlyFor(key, kind == Table || kind == Ragged, "a table");
    for (std::string_view key : {"text_col", "tokenizer", "buckets", "truncate"})
      onlyFor(key, kind == Ragged, "JSON Lines, or a table with `text_col`");
    for (std::string_view key : {"id_cols", "context", "standardize", "standardize_axis"})
      onlyFor(key, kind != Ragged, "rows of one length");
    for (std::string_view key : {"test_inputs", "test_targets"})
      onlyFor(key, kind == Arrays, "a dataset with `inputs`");
    onlyFor("test_source", kind == Table || kind == Ragged || isSequence,
            "a table, a text or tokens");
    onlyFor("context", kind == Table || kind == Synthetic || isSequence,
            "a table, a text or tokens");
    onlyFor("horizon", properties_.has("context") && kind != Synthetic,
            "a `source` with a `context`");
    onlyFor("shape",
            !properties_.has("context") && (kind == Synthetic || kind == Table || kind == Arrays),
            "synthetic data, a table or `inputs`, without a `context`");
    onlyFor("rows", isGenerated, "synthetic or XOR data");
    onlyFor("shift_labels", kind == Ragged || kind == Arrays, "JSON Lines or `inputs`");
    onlyFor("num_classes",
            kind == Synthetic || kind == Named || kind == Arrays || isSequence ||
                properties_.has("label_col") || (kind == Ragged && !properties_.has("target_cols")),
            "synthetic data, `inputs`, tokens or a table with `label_col`");
  }

  void readSizes() {
    declared_.num_classes = integerOr(properties_.integer("num_classes", 2), 0);
    declared_.rows = integerOr(properties_.integer("rows", 1), 0);
    declared_.context = integerOr(properties_.integer("context", 1), 0);
    declared_.horizon = integerOr(properties_.integer("horizon", 1), 0);
    if (Maybe shape = properties_.sizes("shape"))
      llvm::append_range(declared_.shape, toIntegers(shape->value, ""));
  }

  std::vector<std::string> readColumnList(std::string_view key, size_t most) {
    std::vector<std::string> columns;
    properties_.read(key, most, [&](Exprs values) {
      Value list = properties_.gather(
          values, [&](const lang::Expr &expr) { return properties_.toValueOrWord(expr); });
      for (const Value &column : toList(list, "")) {
        std::string what = fmt::format("a column of `{}`, unless it is a name,", key);
        if (!column.is<TextPtr>() && toInteger(column, what) < 0)
          throw Error("`{}` must be at least 0, but is {}", key, show(column));
        columns.push_back(column.is<TextPtr>() ? show(column)
                                               : std::to_string(toInteger(column, what)));
      }
      if (columns.size() > most)
        throw Error("`{}` takes one column", key);
      return list;
    });
    return columns;
  }

  void readColumns() {
    for (const std::string &column : readColumnList("label_col", 1))
      declared_.label_col = column;
    for (const std::string &column : readColumnList("text_col", 1))
      declared_.text_col = column;
    declared_.target_cols = readColumnList("target_cols", kMaxListItems);
    declared_.ignore_cols = readColumnList("ignore_cols", kMaxListItems);
    declared_.id_cols = readColumnList("id_cols", kMaxListItems);
    if (properties_.has("label_col"))
      properties_.fail("target_cols", Error("give either `label_col` or `target_cols`, not both"));
  }

  /// Gives `field` a file, or makes the tensor a result of `compute_data`.
  void readArray(const Value &given, schema::FieldT &field, int64_t index, bool isTest) {
    if (given.is<TextPtr>()) {
      (isTest ? field.test_file : field.file) = show(given);
      return;
    }
    const auto *tensor = given.as<Tensor>();
    if (!tensor || vt::rankOf(tensor->value) == 0)
      throw Error("expected a file's name, or a tensor whose first axis is the rows, but got {}",
                  describe(given))
          .help(given.isNumber() ? "`tensor([...])` makes one from a list" : "");
    Tape &tape = interpreter_.tape();
    if (const auto weights = tape.originsOf(tensor->value).persistents; !weights.empty())
      throw Error("a dataset cannot be computed from a weight")
          .note(weights.front()->span, "it is made here")
          .help("`save` the tensor as an NPY file, and use that in another script");
    const DType type = vt::dtypeOf(tensor->value) == DType::I32 ? DType::I32 : DType::F32;
    mlir::Value value = toTensor(tape, given, type, "");
    int64_t &rows = isTest ? declared_.test_rows : declared_.rows;
    if (rows != 0 && rows != vt::shapeOf(value).front())
      throw Error("this is {}, but the split's other arrays have {} rows", showType(value), rows);
    rows = vt::shapeOf(value).front();
    if (!isTest) {
      field.type = type;
      field.shape = vt::shapeOf(value).drop_front().vec();
    }
    if (index < 0 && !isTest)
      dataset_->computedTarget = value;
    dataset_->computed.push_back({value, Role::Prediction, schema::computedName(index, isTest)});
  }

  Value fileOrTensor(const lang::Expr &expr, std::string_view key) {
    Value value = frontend::read(properties_.evaluate(expr));
    return value.is<TextPtr>() ? makeText(properties_.toPath(show(value), expr, key)) : value;
  }

  void readInputs(std::string_view key, bool isTest) {
    properties_.read(key, kMaxListItems, [&](Exprs values) {
      Value list = properties_.gather(values, [&](auto &expr) { return fileOrTensor(expr, key); });
      const std::vector<Value> &items = toList(list, "");
      if (items.empty() || (isTest && items.size() != declared_.inputs.size()))
        throw Error("`{}` has {} arrays, but needs {}", key, items.size(),
                    isTest ? "as many as `inputs`" : "at least one");
      for (auto [index, item] : llvm::enumerate(items))
        readArray(item, isTest ? *declared_.inputs[index] : schema::addInput(declared_, {}),
                  static_cast<int64_t>(index), isTest);
      return list;
    });
  }

  /// Whether the value is the word in `targets inputs` or in `test_targets test_inputs`.
  static bool namesInputs(const lang::Expr &expr) {
    return expr.span.text() == "inputs" || expr.span.text() == "test_inputs";
  }

  void readTargets(std::string_view key, bool isTest) {
    properties_.readOne(key, [&](const lang::Expr &expr) {
      if (!isTest)
        declared_.autoencodes = namesInputs(expr);
      if (declared_.autoencodes != namesInputs(expr))
        throw Error("either both splits have their inputs as targets, or neither");
      if (declared_.autoencodes)
        return makeText("inputs");
      if (declared_.kind != Arrays)
        throw Error("these `targets` need `inputs` beside them")
            .help("other datasets take only `targets inputs`; a table has `target_cols`");
      if (!declared_.target)
        declared_.target = std::make_unique<schema::FieldT>();
      Value given = fileOrTensor(expr, key);
      readArray(given, *declared_.target, -1, isTest);
      return given;
    });
  }

  void readArrays() {
    if (declared_.kind == Arrays)
      readInputs("inputs", /*isTest=*/false);
    readTargets("targets", /*isTest=*/false);
    auto require = [&](std::string_view key, std::string_view other) {
      if (!properties_.has(other) && declared_.kind == Arrays)
        properties_.fail(key, Error("`{}` needs `{}` beside it", key, other));
    };
    require("inputs", "targets");
    require("test_targets", "test_inputs");
    if (!declared_.autoencodes)
      require("test_inputs", "test_targets");
    else
      for (std::string_view key : {"target_cols", "horizon"})
        properties_.fail(key, Error("`{}` contradicts `targets inputs`", key));
    if (!declared_.inputs.empty()) {
      readInputs("test_inputs", /*isTest=*/true);
      readTargets("test_targets", /*isTest=*/true);
    }
  }

  void readRaggedness() {
    if (declared_.kind != Ragged)
      return;
    schema::FieldT &input = schema::addInput(declared_, {});
    if (Maybe buckets = properties_.sizes("buckets")) {
      declared_.buckets_given = true;
      llvm::append_range(input.buckets, toIntegers(buckets->value, ""));
      constexpr size_t kMaxBuckets = 16;
      if (input.buckets.empty() || input.buckets.size() > kMaxBuckets)
        properties_.fail(
            "buckets", Error("`buckets` takes from 1 to {} lengths, as each is compiled on its own",
                             kMaxBuckets));
      else if (std::ranges::adjacent_find(input.buckets, std::greater_equal()) !=
               input.buckets.end())
        properties_.fail("buckets",
                         Error("the lengths in `buckets` must ascend, as in `buckets 16 64 256`"));
    }
    input.truncates = isTrue(properties_.flag("truncate"));
    declared_.splits_words =
        textOf(properties_.symbol("tokenizer", {"characters", "words"})) == "words";
    if (declared_.autoencodes)
      properties_.fail("label_col", Error("`label_col` contradicts `targets inputs`"));
  }

  /// Only rows from files are shuffled by default, since a file may be sorted, as by class.
  bool hasRowsFromFiles() const {
    if (declared_.kind != Arrays)
      return declared_.kind != Synthetic && declared_.kind != Xor;
    return (declared_.target && !declared_.target->file.empty()) ||
           llvm::any_of(declared_.inputs, [](const auto &input) { return !input->file.empty(); });
  }

  void readLabelShift() {
    Maybe shift = properties_.flag("shift_labels");
    dataset_->statesLabelShift = shift.has_value();
    if (!isTrue(shift))
      return;
    declared_.label_shift = schema::LabelShift::On;
    if (declared_.autoencodes)
      properties_.fail("shift_labels", Error("`shift_labels` contradicts `targets inputs`"));
  }

  void readPreparation() {
    dataset_->dedup = properties_.flag("dedup");
    declared_.dedup = dedupOf(dataset_->dedup);
    if (Maybe split = properties_.number("val_split", Range::Fraction))
      declared_.val_split = split->number();
    const Value usual{hasRowsFromFiles()};
    dataset_->shuffle = properties_.flag("shuffle").value_or(Choice{usual, show(usual), "default"});
    declared_.shuffle = dataset_->shuffle.flag();
    dataset_->standardize = properties_.flag("standardize");
    declared_.standardize = isTrue(dataset_->standardize);
    dataset_->standardizeAxis = properties_.integer("standardize_axis", -8, 7);
    dataset_->augment = properties_.function("augment");
    declared_.augments = dataset_->augment.has_value();
  }

  Interpreter &interpreter_;
  Properties properties_;
  DatasetPtr dataset_ = std::make_shared<Dataset>();
  schema::DatasetT &declared_ = dataset_->declared;
};

} // namespace

void Datasets::declare(const BlockContext &context, const lang::Dataset &node) {
  Scope &globals = *context.interpreter.globals();
  if (globals.find(node.name.text, Namespace::Dataset))
    throw Error("the dataset `{}` is declared a second time", node.name.text);
  all_.push_back(DatasetReader(context, node).read());
  globals.bind(node.name.text, Namespace::Dataset, {{all_.back()}});
}

} // namespace voltaic::frontend
