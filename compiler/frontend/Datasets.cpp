#include "compiler/frontend/Datasets.h"

namespace voltaic::frontend {
namespace {

/// The forward slice of `sources`. With `keepsType`, it follows only ops that keep the type.
llvm::SetVector<mlir::Value> followersOf(llvm::ArrayRef<mlir::Value> sources,
                                         bool keepsType = false) {
  llvm::SetVector<mlir::Value> found(sources.begin(), sources.end());
  for (size_t index = 0; index < found.size(); ++index)
    for (mlir::Operation *user : found[index].getUsers())
      for (mlir::Value result : user->getResults())
        if (!keepsType || result.getType() == found[index].getType())
          found.insert(result);
  return found;
}

/// Where a slice of the labels is taken, as by `target[:, 1:]`.
struct LabelSlices {
  bool inLoss = false;
  /// Whether each metric that reads the labels slices them too.
  bool everywhere = false;
};

LabelSlices findLabelSlices(const step::TracedEntry &evaluation) {
  const mlir::Value labels = vt::findArgument(evaluation.function, Role::Target);
  llvm::SmallVector<mlir::Value> slices;
  for (mlir::Value same : followersOf(labels, /*keepsType=*/true))
    for (mlir::Operation *user : same.getUsers())
      if (llvm::isa<vt::WindowOp>(user))
        slices.push_back(user->getResult(0));

  const llvm::SetVector<mlir::Value> readers = followersOf(labels);
  const llvm::SetVector<mlir::Value> slicers = followersOf(slices);
  LabelSlices found{.everywhere = !slices.empty()};
  for (const step::Metric &metric : evaluation.metrics) {
    mlir::Value result = vt::returnedBy(evaluation.function)[metric.index].get();
    found.inLoss |= slicers.contains(result) && metric.kind == step::Metric::Kind::Loss;
    found.everywhere &= slicers.contains(result) || !readers.contains(result);
  }
  return found;
}

} // namespace

Value Datasets::member(const Dataset &dataset, const std::string &name) {
  const std::vector<std::string> members{"shape", "rows", "num_classes", "vocab", "id_counts"};
  if (!llvm::is_contained(members, name))
    throw Error("a dataset has no member `{}`", name).suggest(name, members);
  const schema::DatasetT &data = describeAlone(dataset);
  if (name != "shape" && name != "rows")
    counted_.insert(&dataset);
  int64_t classes = std::max(data.num_classes, dataset.declared.num_classes);
  if (name == "shape" && !data.inputs.empty())
    return makeIntegers(data.inputs.front()->shape);
  if (name == "rows")
    return {data.rows};
  if (name == "vocab" && data.vocabulary > 0)
    return {data.vocabulary};
  if (classes > 0 && (name == "num_classes" || name == "vocab"))
    return {classes};
  if (name == "id_counts" && !data.id_cols.empty())
    return makeIntegers(
        llvm::map_to_vector(data.preprocessing->ids, [](const auto &ids) -> int64_t {
          return std::ssize(ids->values) + 1;
        }));
  throw Error("the dataset `{}` does not tell its `{}`", data.name, name);
}

void Datasets::askHost(schema::DatasetT &data, const DatasetHints &hints, lang::Span span,
                       bool warns) {
  try {
    for (std::string &warning : host_.describe(data, hints))
      if (warns && warnings_.insert(data.name + warning).second)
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
  auto loaded = vocabularies_.find(data.name);
  if (data.kind != schema::DatasetKind::Synthetic || !data.shape.empty() || data.context > 0)
    askHost(data, {0, 0, batch, loaded == vocabularies_.end() ? nullptr : &loaded->second},
            dataset.span);
  else if (data.rows == 0)
    data.rows = batch;
  return described_[&dataset] = std::move(data);
}

void Datasets::followLoaded(const Dataset &dataset, const FoundPreprocessing &saved) {
  if (!saved.isLoaded || !counted_.contains(&dataset) ||
      vocabularies_.contains(dataset.declared.name))
    return;
  const schema::PreprocessingT own = schema::preprocessingOf(describeAlone(dataset));
  const schema::PreprocessingT &known = saved.known;
  auto differ = [](const auto &a, const auto &b) { return !a.empty() && !b.empty() && a != b; };
  if (!differ(own.labels, known.labels) && !differ(own.characters, known.characters) &&
      !differ(own.words, known.words) && (own.ids.empty() || known.ids.empty()))
    return;
  schema::PreprocessingT &vocabularies = vocabularies_[dataset.declared.name] = known;
  if (!dataset.declared.standardize)
    vocabularies.statistics.clear();
  throw Error("the dataset is read again with the numberings of the weights")
      .as(Error::Kind::Fatal);
}

void Datasets::settleLabelShift(const Dataset &dataset, schema::DatasetT &data,
                                const Lowering &lowering) {
  const bool hasLabelLists = !data.target->buckets.empty() ||
                             (!data.target->file.empty() && data.target->shape.size() == 1);
  if (!hasLabelLists || data.target_kind != schema::TargetKind::Labels || data.autoencodes)
    return;
  const LabelSlices slices = findLabelSlices(lowering.evaluation());
  if (slices.inLoss && data.label_shift == schema::LabelShift::On)
    throw Error("the loss slices the labels, which `shift_labels true` has already shifted")
        .at(dataset.span)
        .help("give the loss the whole output and target, or write `shift_labels false`");
  if (dataset.statesLabelShift || slices.everywhere)
    return;
  schema::DatasetT trial = dataset.declared;
  trial.test_source.clear();
  trial.label_shift = data.label_shift = schema::LabelShift::Unstated;
  askHost(trial, {0, 0, kDefaultBatch}, dataset.span, /*warns=*/false);
}

schema::Fields Datasets::describeArray(const std::string &file, lang::Span span) {
  schema::DatasetT data;
  data.kind = schema::DatasetKind::Arrays;
  data.autoencodes = true;
  schema::addInput(data, {}).file = file;
  askHost(data, {}, span);
  return schema::inputsOf(data);
}

schema::DatasetT Datasets::describeFor(const Dataset &dataset, const ModelSettings &model,
                                       const TrainSettings &settings, Lowering &lowering,
                                       const schema::PreprocessingT *saved) {
  schema::DatasetT data = dataset.declared;
  if (!saved) {
    data.test_source.clear();
  } else if (!saved->statistics.empty()) {
    if (dataset.standardize && !dataset.standardize->flag())
      throw Error("the model's weights were trained on standardized inputs, so it cannot train "
                  "with `standardize false`")
          .at(dataset.standardize->span)
          .help("remove this line; the weights bring their own statistics");
    data.standardize = true;
  }
  data.dedup = dedupOf(settings.dedup);
  // Buckets must not depend on how a step's rows are accumulated.
  DatasetHints hints{0, 0,
                     data.kind == schema::DatasetKind::Ragged ? settings.training.rows_per_step
                                                              : settings.batch};
  if (!model.layers.empty()) {
    hints.inputWidth = model.layers.front();
    hints.outputWidth = model.layers.back();
  } else if (data.kind == schema::DatasetKind::Synthetic && data.context == 0) {
    if (data.shape.empty())
      throw Error("synthetic data needs a `shape`, because the model has no `layers`")
          .at(dataset.span);
    if (data.num_classes == 0 && !data.autoencodes)
      data.target = std::make_unique<schema::FieldT>(schema::makeField(
          DType::F32, lowering.probeOutput(settings.training.rows_per_step,
                                           {schema::makeField(DType::F32, data.shape)})));
  }
  hints.saved = saved;
  askHost(data, hints, dataset.span, /*warns=*/saved != nullptr);
  return data;
}

} // namespace voltaic::frontend
