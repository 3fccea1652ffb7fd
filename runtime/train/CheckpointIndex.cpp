#include "runtime/train/CheckpointIndex.h"

#include "runtime/runs/Recipe.h"
#include "runtime/weights/Preprocessing.h"

namespace voltaic::rt {

Identity identityOfCode(const Artifact &artifact) {
  const schema::ManifestT &manifest = artifact.manifest();
  Identity identity{{{Identity::kNumerics, std::to_string(artifact.numericsVersion())},
                     {Identity::kModel, manifest.graph_hash}},
                    {},
                    manifest.compiler_version,
                    manifest.abi1_graph_hash};
  if (manifest.kernels == schema::Kernels::OneDnn)
    identity.facts.emplace_back(Identity::kKernels, "onednn");
  if (const schema::TrainingT *training = manifest.program->training.get();
      training && training->precision == schema::Precision::Int8)
    identity.facts.emplace_back(Identity::kPrecision, "int8");
  return identity;
}

Identity identityOf(const schema::CheckpointT &index) {
  Identity identity{{}, {}, index.release.empty() ? kFirstRelease : index.release};
  for (const auto &fact : index.identity)
    identity.facts.emplace_back(fact->name, fact->value);
  for (const auto &setting : index.settings)
    identity.settings.emplace_back(setting->name, setting->value);
  return identity;
}

schema::CheckpointT makeCheckpointIndex(const schema::ManifestT &manifest, const Identity &identity,
                                        const schema::PreprocessingT &preprocessing,
                                        const TrainState &state, const schema::LoopStateT &loop,
                                        const Weights &best) {
  schema::CheckpointT index;
  index.model = manifest.program->model;
  index.release = manifest.compiler_version;
  index.total_steps = state.totalSteps;
  index.preprocessing = preprocessingToText(preprocessing);
  for (const auto &[name, value] : identity.facts)
    append(index.identity) = {{}, name, value};
  for (const auto &[name, value] : identity.settings)
    append(index.settings) = {{}, name, value};
  index.loop = std::make_unique<schema::LoopStateT>(loop);
  state.save(*index.loop);

  using schema::Purpose;
  const auto list = [&](const auto &tensor, Purpose purpose) {
    append(index.tensors) = {
        {}, tensor.name, purpose, static_cast<uint8_t>(tensor.type), tensor.shape};
  };
  for (const auto &tensor : manifest.state)
    list(*tensor, tensor->kind == schema::StateKind::OptimizerState ? Purpose::OptimizerState
                                                                    : Purpose::Weight);
  for (const Tensor &tensor : best)
    list(tensor, Purpose::BestWeight);
  return index;
}

bool holdsStateOf(const schema::CheckpointT &index, const schema::ManifestT &manifest) {
  const auto agree = [](const auto &own, const auto &stored) {
    return stored->name == own->name && stored->shape == own->shape;
  };
  return std::ranges::mismatch(manifest.state, index.tensors, agree).in1 == manifest.state.end();
}

} // namespace voltaic::rt
