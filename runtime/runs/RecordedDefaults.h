// A default may change between releases, but a run goes on as it began.
#pragma once

#include "runtime/runs/RunFiles.h"
#include "schema/manifest_generated.h"

namespace voltaic::rt {

/// The origin of a setting that comes from the run's record.
inline constexpr std::string_view kRecordedOrigin = "as the run began";

/// Returns `program` with the value that `run` recorded for each setting that it leaves to a
/// default. `first` is the folder of the script's first `train`, and is used if `run` has yet to
/// begin.
schema::ProgramT withRecordedDefaults(schema::ProgramT program, const RunFiles &run,
                                      const RunFiles &first);

/// Whether the run in `first` began under release 0.1, even if a later one has continued it.
bool beganUnderFirstRelease(const RunFiles &first);
/// Chooses the axes of `standardize` as release 0.1 did: by a row's rank, not from the model.
void chooseAxesByRank(schema::DatasetT &dataset);

} // namespace voltaic::rt
