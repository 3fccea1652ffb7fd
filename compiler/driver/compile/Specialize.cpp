#include "compiler/driver/compile/Specialize.h"

#include "compiler/ir/Entries.h"
#include "compiler/sparse/Embed.h"
#include "runtime/data/Standardize.h"
#include "runtime/formats/Masks.h"
#include "runtime/step/Model.h"

namespace voltaic::driver {
namespace {

using mlir::func::FuncOp;
using schema::EntryKind;

/// A program has several such entries if batches of other shapes need their own.
bool infers(FuncOp entry) { return vt::keyOf(entry).kind == EntryKind::Infer; }

llvm::StringMap<sparse::KnownTensor> knownOf(const rt::Weights &weights, bool onlyPruned) {
  const std::set<std::string> masked = rt::maskedNames(weights);
  llvm::StringMap<sparse::KnownTensor> known;
  for (const rt::Tensor &tensor : weights)
    if (const bool isPruned = masked.contains(tensor.name); isPruned || !onlyPruned)
      known[tensor.name] = {tensor.bytes, isPruned};
  return known;
}

} // namespace

LoweredProgram withMasks(const LoweredProgram &lowered, const rt::Weights &weights) {
  LoweredProgram masked = lowered.clone();
  sparse::keepMasks(*masked.graph, rt::maskedNames(weights));
  return masked;
}

LoweredProgram withSparseKernels(const LoweredProgram &lowered, const rt::Weights &weights) {
  LoweredProgram specialized = lowered.clone();
  specialized.program.training.reset();
  const auto known = knownOf(weights, /*onlyPruned=*/true);
  for (FuncOp entry : llvm::make_early_inc_range(specialized.graph->getOps<FuncOp>())) {
    if (infers(entry) || vt::keyOf(entry).kind == EntryKind::Generate)
      sparse::embedState(entry, known);
    else if (vt::keyOf(entry).kind != EntryKind::InitWeights)
      entry.erase();
  }
  for (vt::StateOp state : llvm::make_early_inc_range(specialized.graph->getOps<vt::StateOp>()))
    if (state.getKind() == vt::StateKind::OptimizerState)
      state.erase();
  return specialized;
}

LoweredProgram withEmbedded(const LoweredProgram &lowered, const fs::path &file) {
  if (!lowered.canInfer)
    rt::fail("nothing tells the shape of the input of `{}`, so it cannot be compiled to infer with "
             "{}; declare one dataset with a `shape`",
             lowered.program.model, file.string());
  const rt::Weights weights = readAllWeights(lowered, file);
  if (const std::string name = rt::findNan(weights); !name.empty())
    rt::fail("`{}` in {} holds NaN; use the weights of an earlier checkpoint", name, file.string());
  schema::PreprocessingT preprocessing =
      rt::choosePreprocessing(rt::readPreprocessing(file), lowered.program.dataset.get());
  rt::checkStatistics(lowered.inputs, preprocessing);

  LoweredProgram embedded = withMasks(lowered, weights);
  const auto known = knownOf(weights, /*onlyPruned=*/false);
  for (FuncOp infer : llvm::filter_to_vector(embedded.graph->getOps<FuncOp>(), infers)) {
    FuncOp predict = infer.clone();
    schema::EntryKey key = vt::keyOf(infer);
    key.kind = EntryKind::Predict;
    vt::setKey(predict, key);
    embedded.graph->push_back(predict);
    sparse::embedState(predict, known);
    sparse::embedStatistics(predict, preprocessing);
  }
  embedded.program.embedded = std::make_unique<schema::EmbeddedWeightsT>();
  embedded.program.embedded->rounds_inputs = rt::hasOffsets(preprocessing);
  preprocessing.statistics.clear();
  embedded.program.embedded->fingerprint = rt::fingerprint(weights);
  embedded.program.embedded->preprocessing =
      std::make_unique<schema::PreprocessingT>(std::move(preprocessing));
  return embedded;
}

rt::Weights readAllWeights(const LoweredProgram &lowered, const fs::path &file) {
  rt::Weights weights = rt::readWeights(file, manifestOf(lowered));
  if (weights.size() >= lowered.identities.size())
    return weights;
  return rt::Model(compileToRun(lowered), weights, lowered.seed).weights();
}

} // namespace voltaic::driver
