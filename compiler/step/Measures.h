// Turns the values of losses and metrics into the sums and weights that an entry returns.
//
// The runtime adds these up over batches and divides at the end, so that padding, short batches
// and repeated rows all count exactly as they should.
#pragma once

#include "compiler/step/Training.h"

#include <set>

namespace voltaic::step {

/// The f32 values of a loss or a metric, with the rows on their first axis.
struct Terms {
  mlir::Value values;
  /// How much each value counts in the mean, in the same shape. Null stands for ones.
  mlir::Value weights = {};
};

/// Terms with explicit weights, and the weighted sum and total weight of the live rows.
struct Mean : Terms {
  mlir::Value total = {}, totalWeight = {};
};

class Measures {
public:
  using Names = std::set<std::string>;

  /// Adds the batch's arguments to `entry`. The padding of ragged rows gets no weight in the
  /// measures named in `perToken`.
  Measures(Entry &entry, const schema::DatasetT &dataset, Names perToken);

  void addLoss(const Terms &terms) { loss_ = add(Metric::Kind::Loss, "loss", terms); }
  void addMetric(const std::string &name, const Terms &terms) {
    add(Metric::Kind::Metric, name, terms);
  }

  /// Calls the phase's objective, and returns its loss.
  Mean run(const Phase &phase);
  /// Makes a metric of each record of the trace, weighted by the rows of its batch.
  void addRecords();
  void addPorts(Metric::Kind kind, const std::string &name, mlir::Value sum, mlir::Value weight);
  /// The measures so far whose values begin with the mask's shape, and so may be per token.
  const Names &shapedLikeMask() const { return shapedLikeMask_; }

private:
  Mean add(Metric::Kind kind, const std::string &name, const Terms &terms);
  mlir::Value weightsOf(const std::string &name, const Terms &terms);

  Entry &entry_;
  Batch batch_;
  Names perToken_, shapedLikeMask_;
  const Phase *phase_ = nullptr;
  Mean loss_;
};

/// The sum of all elements. With `live`, it stops at that many rows.
mlir::Value sumAll(vt::GraphBuilder &b, mlir::Value x, mlir::Value live = {});

} // namespace voltaic::step
