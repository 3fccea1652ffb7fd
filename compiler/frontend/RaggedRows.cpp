// What the entries of a model need where its rows are sequences of differing lengths.
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Lowering.h"

#include <llvm/ADT/SetOperations.h>

namespace voltaic::frontend {

using builtins::wrap;
using vt::Elementwise;

std::vector<Value> Lowering::splitOffMask(Entry &entry, const Value &padded) {
  const Value *forward = model_->scope->member("forward");
  if (const auto *function = forward ? forward->as<FunctionPtr>() : nullptr;
      function && (*function)->parameters.size() < 2 && !(*function)->hasRest())
    throw Error("the rows differ in length, so the model `{}` must take a mask beside them",
                model_->name)
        .at(model_->span)
        .help("write `fn forward(x, mask)`; the mask is true at the tokens and false at the "
              "padding");
  vt::GraphBuilder &b = tape_.builder();
  mlir::Value tokens = padded.as<Tensor>()->value;
  mlir::Value zero = b.intConstant(0);
  entry.mask = b.apply(Elementwise::Le, {zero, tokens});
  // Any embedding has a token 0.
  return {wrap(b.apply(Elementwise::Select, {entry.mask, tokens, zero})), wrap(entry.mask)};
}

Value Lowering::ignorePadding(const Entry &entry, const Value &labels) {
  constexpr int32_t kIgnoredLabel = -100;
  vt::GraphBuilder &b = tape_.builder();
  return wrap(b.apply(Elementwise::Select,
                      {entry.mask, labels.as<Tensor>()->value, b.intConstant(kIgnoredLabel)}));
}

void Lowering::findTokenMeasures(const TrainSettings &settings, const schema::DatasetT &dataset) {
  auto measuresAt = [&](int64_t length) {
    Trace trace;
    Entry entry = beginEntry(settings.training.rows_per_step);
    entry.length = length;
    interpreter_.record(trace, [&] { addMeasures(entry, settings, dataset); });
    interpreter_.moveTo(settings.span);
    return std::move(entry.tokenMeasures);
  };
  // A width may equal one length by chance, but not two.
  const std::vector<int64_t> &buckets = dataset.inputs.front()->buckets;
  std::set<std::string> found = measuresAt(buckets.back());
  auto compareWith = [&](int64_t other) {
    return interpreter_.attempt([&] { llvm::set_intersect(found, measuresAt(other)); },
                                /*mayFail=*/true);
  };
  const int64_t other = buckets.size() > 1 ? buckets.front() : buckets.back() - 1;
  // If the model takes no other length, only the known widths can be ruled out.
  if (!found.empty() && (other == 0 || !compareWith(other)) && dataset.target->buckets.empty() &&
      (dataset.target->shape == buckets || dataset.num_classes == buckets.back()))
    found.clear();
  tokenMeasures_ = std::move(found);
}

mlir::Value Lowering::weighRows(Entry &entry, const std::string &name, const Tensor &measure) {
  vt::GraphBuilder &b = tape_.builder();
  llvm::ArrayRef<int64_t> shape = vt::shapeOf(measure.value);
  mlir::Value weights = measure.weights;
  if (entry.mask && shape.take_front(2) == vt::shapeOf(entry.mask)) {
    entry.tokenMeasures.insert(name);
    if (tokenMeasures_.contains(name))
      weights = b.apply(Elementwise::Select,
                        {b.broadcast(entry.mask, shape, {0, 1}),
                         weights ? weights : b.floatConstant(1), b.floatConstant(0)});
  }
  if (!entry.counts)
    return weights;
  mlir::Value counts = b.broadcast(entry.counts, shape, {0});
  return weights ? b.apply(Elementwise::Mul, {weights, counts}) : counts;
}

void Lowering::requireTwins(llvm::ArrayRef<mlir::func::FuncOp> entries) {
  auto resultsOf = [](mlir::func::FuncOp entry) {
    llvm::SmallVector<mlir::Attribute> results;
    for (auto result : entry.getAllResultAttrs().getAsRange<mlir::DictionaryAttr>())
      if (auto port = result.getAs<vt::PortAttr>(vt::kPortAttr);
          !port || !schema::isCheck(port.getRole()))
        results.push_back(result);
    return results;
  };
  if (!llvm::all_equal(llvm::map_to_vector(entries, resultsOf)))
    throw Error("the step records other metrics, or changes other state, for some shapes of batch "
                "than for others")
        .help("let no `record` or assignment to a `state` depend on the shape of the input");
}

} // namespace voltaic::frontend
