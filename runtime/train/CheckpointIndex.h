// What a run's checkpoints and those of the C API have in common, so that each can read the
// other's.
#pragma once

#include "runtime/formats/Checkpoint.h"
#include "runtime/runs/Identity.h"
#include "runtime/step/TrainState.h"

namespace voltaic::rt {

/// The part of a run's identity that depends on neither its data nor its settings.
Identity identityOfCode(const Artifact &artifact);
Identity identityOf(const schema::CheckpointT &index);

/// Describes a checkpoint of the manifest's state at that step. `best` is early stopping's copy.
schema::CheckpointT makeCheckpointIndex(const schema::ManifestT &manifest, const Identity &identity,
                                        const schema::PreprocessingT &preprocessing,
                                        const TrainState &state,
                                        const schema::LoopStateT &loop = {},
                                        const Weights &best = {});

/// Whether the checkpoint begins with the tensors of the manifest's state.
bool holdsStateOf(const schema::CheckpointT &index, const schema::ManifestT &manifest);

} // namespace voltaic::rt
