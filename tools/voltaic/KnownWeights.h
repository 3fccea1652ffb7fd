// The programs that follow from another once its weights are known.
#pragma once

#include "runtime/weights/Weights.h"
#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// Trains without undoing the masks among `weights`. With none it equals `lowered`.
LoweredProgram withMasks(const LoweredProgram &lowered, const rt::Weights &weights);

/// Only infers or generates, with kernels that skip the zeros of the masked ones of `weights`.
LoweredProgram withSparseKernels(const LoweredProgram &lowered, const rt::Weights &weights);

/// `withMasks`, and the entry `predict`: `infer` with the file's weights and statistics inside.
LoweredProgram withEmbedded(const LoweredProgram &lowered, const std::filesystem::path &file);

/// `given` unless that is empty. Else the file of the script's last `load` into the model, if it
/// has masks, or nothing.
std::filesystem::path weightsToEmbed(const Session &session, const LoweredProgram &lowered,
                                     const std::filesystem::path &given);

/// A value for each of the model's tensors, which one of Volta's files alone may not have.
rt::Weights readAllWeights(const LoweredProgram &lowered, const std::filesystem::path &file);

} // namespace voltaic::driver
