// Decides whether a run may go on from what its folder holds.
#pragma once

#include "runtime/train/RunWriter.h"
#include "runtime/train/Train.h"

namespace voltaic::rt {

/// Throws unless the folder is new or holds this same run. `checkpoint` is the folder's newest.
/// Returns the release that trained the run so far if that compiled its script differently, and
/// otherwise an empty string.
std::string requireResumable(Trainer &trainer, const RunWriter &writer,
                             const std::optional<schema::CheckpointT> &checkpoint,
                             const RunOptions &options);

} // namespace voltaic::rt
