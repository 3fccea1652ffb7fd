// A script's datasets: what their properties say, and what the host adds to that.
#pragma once

#include "compiler/frontend/Lowering.h"
#include "compiler/frontend/Preprocessing.h"

namespace voltaic::frontend {

/// Maps a dataset's name to the vocabularies of the loaded weights that it is used with.
using Vocabularies = std::map<std::string, schema::PreprocessingT>;

class Datasets {
public:
  Datasets(Host &host, lang::Diagnostics &diagnostics, Vocabularies &vocabularies)
      : host_(host), diagnostics_(diagnostics), vocabularies_(vocabularies) {}

  void declare(const BlockContext &context, const lang::Dataset &node);
  Value member(const Dataset &dataset, const std::string &name);
  /// Fills in every shape for the model that `lowering` builds, whose weights expect `saved`. If
  /// that is null, it describes only the training rows and gives no warnings.
  schema::DatasetT describeFor(const Dataset &dataset, const ModelSettings &model,
                               const TrainSettings &settings, Lowering &lowering,
                               const schema::PreprocessingT *saved);
  /// If the vocabularies of loaded weights change a size that the script has already used, such as
  /// `vocab`, this notes them and ends the evaluation, which must then begin again.
  void followLoaded(const Dataset &dataset, const FoundPreprocessing &saved);
  /// Labels that repeat their tokens are refused, here and whenever the library reads other data,
  /// unless the script has `shift_labels` or the loss shifts them itself.
  void settleLabelShift(const Dataset &dataset, schema::DatasetT &data, const Lowering &lowering);
  /// Null unless the script has declared exactly one.
  const Dataset *only() const { return all_.size() == 1 ? all_.front().get() : nullptr; }
  /// Describes the dataset without hints from a model. Synthetic data may then have no inputs.
  const schema::DatasetT &describeAlone(const Dataset &dataset);
  /// Describes the rows of an array file as a model's only input.
  schema::Fields describeArray(const std::string &file, lang::Span span);

private:
  void askHost(schema::DatasetT &data, const DatasetHints &hints, lang::Span span,
               bool warns = true);

  Host &host_;
  lang::Diagnostics &diagnostics_;
  Vocabularies &vocabularies_;
  std::vector<DatasetPtr> all_;
  /// The datasets whose number of labels, tokens or ids the script has used.
  std::set<const Dataset *> counted_;
  std::map<const Dataset *, schema::DatasetT> described_;
  /// The warnings given so far, since a dataset may be described several times.
  std::set<std::string> warnings_;
};

} // namespace voltaic::frontend
