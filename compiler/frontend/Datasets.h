// A script's datasets: what their properties say, and what the host adds to that.
#pragma once

#include "compiler/frontend/Lowering.h"

namespace voltaic::frontend {

using RowShape = std::vector<int64_t>;

/// The elements of one row, or 0 if its shape is unknown.
inline int64_t widthOf(const RowShape &shape) {
  return shape.empty() ? 0 : llvm::product_of(shape);
}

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
  /// What is known with no model to give hints.
  const schema::DatasetT &describeAlone(const Dataset &dataset);

private:
  void askHost(schema::DatasetT &data, const DatasetHints &hints, lang::Span span);

  Host &host_;
  lang::Diagnostics &diagnostics_;
  std::vector<DatasetPtr> all_;
  std::map<const Dataset *, schema::DatasetT> described_;
};

} // namespace voltaic::frontend
