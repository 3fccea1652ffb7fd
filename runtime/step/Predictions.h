// Runs the `infer` entries over rows that may be ragged or repeated.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Executor.h"

namespace voltaic::rt {

/// What `infer` takes.
schema::Fields inferenceInputs(const Artifact &artifact);

/// Each part of the output, with a row for each member. A part that has a value for each token is
/// as long as the longest bucket, with zeros past each sequence's end.
/// `entry` is `infer`, or `predict` for the weights inside the artifact.
std::vector<Array> predict(Executor &executor, const Split &rows, int64_t seed,
                           EntryKind entry = EntryKind::Infer);

} // namespace voltaic::rt
