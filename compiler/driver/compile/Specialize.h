// Specializes a copy of a program for weights whose values are known.
#pragma once

#include "compiler/driver/compile/Compile.h"
#include "runtime/weights/Weights.h"

namespace voltaic::driver {

/// The copy trains without undoing the masks among `weights`. With no masks it equals `lowered`.
LoweredProgram withMasks(const LoweredProgram &lowered, const rt::Weights &weights);

/// The copy only infers or generates, with kernels that skip the zeros of the masked weights.
LoweredProgram withSparseKernels(const LoweredProgram &lowered, const rt::Weights &weights);

/// As `withMasks`, and adds the entry `predict`: `infer` with the file's weights and statistics.
LoweredProgram withEmbedded(const LoweredProgram &lowered, const fs::path &file);

/// Reads the weights, and draws from the seed the tensors that a file written by Volta may lack.
rt::Weights readAllWeights(const LoweredProgram &lowered, const fs::path &file);

} // namespace voltaic::driver
