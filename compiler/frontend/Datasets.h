// A script's datasets: what their properties say, and what the host adds to that.
#pragma once

#include "compiler/frontend/Lowering.h"

namespace voltaic::frontend {

DatasetPtr readDataset(const BlockContext &context, const lang::Dataset &node);

class Datasets {
public:
  Datasets(Host &host, lang::Diagnostics &diagnostics) : host_(host), diagnostics_(diagnostics) {}

  void declare(const BlockContext &context, const lang::Dataset &node);
  Value member(const Dataset &dataset, const std::string &name);
  /// With every shape filled in, for the model that `lowering` builds.
  schema::DatasetT describeFor(const Dataset &dataset, const ModelSettings &model,
                               const TrainSettings &settings, Lowering &lowering);
  /// Null unless the script has declared exactly one.
  const Dataset *only() const { return all_.size() == 1 ? all_.front().get() : nullptr; }
  /// What is known with no model to give hints. Synthetic data may then have no inputs.
  const schema::DatasetT &describeAlone(const Dataset &dataset);
  /// The rows of an array file, as a model's one input.
  schema::Fields describeArray(const std::string &file, lang::Span span);

private:
  void askHost(schema::DatasetT &data, const DatasetHints &hints, lang::Span span);

  Host &host_;
  lang::Diagnostics &diagnostics_;
  std::vector<DatasetPtr> all_;
  std::map<const Dataset *, schema::DatasetT> described_;
  /// A dataset may be described several times.
  std::set<std::string> warnings_;
};

} // namespace voltaic::frontend
