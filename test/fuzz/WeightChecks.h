// What the fuzzers of the formats for weights share.
#pragma once

#include "runtime/weights/Weights.h"
#include "test/fuzz/MemoryFile.h"

namespace voltaic::fuzz {

/// One of every kind of field.
schema::PreprocessingT samplePreprocessing();

/// One of every type, a scalar and an empty tensor.
rt::Weights sampleWeights();

/// For a file that has given `weights`: a model with just those tensors must get them from it, and
/// its preprocessing must survive being saved.
bool acceptsWeights(const MemoryFile &file, rt::Weights weights);

} // namespace voltaic::fuzz
