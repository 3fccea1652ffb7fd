#include "compiler/step/Measures.h"

namespace voltaic::step {
namespace {

using vt::Elementwise;

mlir::Value countElements(vt::GraphBuilder &b, mlir::Value live, int64_t perRow, int64_t rows) {
  if (!std::in_range<int32_t>(perRow * rows))
    return b.apply(Elementwise::Mul,
                   {b.convert(live, b.getF32Type()), b.floatConstant(static_cast<float>(perRow))});
  return b.convert(b.apply(Elementwise::Mul, {live, b.intConstant(static_cast<int32_t>(perRow))}),
                   b.getF32Type());
}

} // namespace

mlir::Value sumAll(vt::GraphBuilder &b, mlir::Value x, mlir::Value live) {
  return vt::rankOf(x) == 0 ? x : b.sum(x, llvm::to_vector(llvm::seq(vt::rankOf(x))), live);
}

Measures::Measures(Entry &entry, const schema::DatasetT &dataset, Names perToken)
    : entry_(entry), batch_{entry.addInputs(schema::inputsOf(dataset)),
                            entry.addBatch(Role::Target, *dataset.target)},
      perToken_(std::move(perToken)) {
  constexpr int32_t kIgnoredLabel = -100;
  vt::GraphBuilder &b = entry.tape.builder();
  if (!dataset.target->buckets.empty())
    batch_.target =
        b.apply(Elementwise::Select, {entry.mask, batch_.target, b.intConstant(kIgnoredLabel)});
}

Mean Measures::run(const Phase &phase) {
  phase_ = &phase;
  phase.objective(entry_, batch_, *this);
  if (!loss_.values)
    entry_.tape.fail({"each phase of a step needs a loss"});
  return std::exchange(loss_, {});
}

mlir::Value Measures::weightsOf(const std::string &name, const Terms &terms) {
  vt::GraphBuilder &b = entry_.tape.builder();
  llvm::ArrayRef<int64_t> shape = vt::shapeOf(terms.values);
  mlir::Value weights = terms.weights;
  if (entry_.mask && shape.take_front(2) == vt::shapeOf(entry_.mask)) {
    shapedLikeMask_.insert(name);
    if (perToken_.contains(name))
      weights = b.apply(Elementwise::Select,
                        {b.broadcast(entry_.mask, shape, {0, 1}),
                         weights ? weights : b.floatConstant(1), b.floatConstant(0)});
  }
  if (!entry_.counts)
    return weights;
  mlir::Value counts = b.broadcast(entry_.counts, shape, {0});
  return weights ? b.apply(Elementwise::Mul, {weights, counts}) : counts;
}

Mean Measures::add(Metric::Kind kind, const std::string &name, const Terms &terms) {
  vt::GraphBuilder &b = entry_.tape.builder();
  const int64_t rows = entry_.spec.rows;
  Mean mean{{terms.values, weightsOf(phase_->qualify(name), terms)}};
  if (mean.weights) {
    // A value with no weight must not count, even if it is NaN.
    mean.total =
        sumAll(b, b.apply(Elementwise::GatedMul, {mean.weights, mean.values}), entry_.live);
    mean.totalWeight = sumAll(b, mean.weights, entry_.live);
  } else {
    mean.weights = b.floatConstant(1, vt::shapeOf(mean.values));
    mean.total = sumAll(b, mean.values, entry_.live);
    mean.totalWeight =
        countElements(b, entry_.live, vt::typeOf(mean.values).getNumElements() / rows, rows);
  }
  addPorts(kind, phase_->qualify(name), mean.total, mean.totalWeight);
  return mean;
}

void Measures::addRecords() {
  vt::GraphBuilder &b = entry_.tape.builder();
  for (const Trace::Record &record : entry_.trace.records) {
    mlir::Value rows = entry_.counts ? sumAll(b, entry_.counts, entry_.live)
                                     : b.convert(entry_.live, b.getF32Type());
    addPorts(Metric::Kind::Record, record.name, b.apply(Elementwise::Mul, {record.mean, rows}),
             rows);
  }
}

void Measures::addPorts(Metric::Kind kind, const std::string &name, mlir::Value sum,
                        mlir::Value weight) {
  if (std::ranges::count(entry_.metrics, name, &Metric::name) > 0)
    entry_.tape.fail({fmt::format("the name `{}` is taken, so this metric needs another", name)});
  entry_.metrics.push_back({kind, name, static_cast<unsigned>(entry_.outputs.size())});
  entry_.outputs.push_back({sum, Role::MetricSum, name});
  entry_.outputs.push_back({weight, Role::MetricWeight, name});
}

} // namespace voltaic::step
