// A default may change between releases, but a run goes on as it began.
#pragma once

#include "runtime/runs/RunFiles.h"
#include "schema/manifest_generated.h"

namespace voltaic::rt {

/// The origin of a setting that comes from the run's record.
inline constexpr std::string_view kRecordedOrigin = "as the run began";

/// `program`, where each setting that it leaves to a default has the value that `run` recorded.
/// `first` is the folder of the script's first `train`, which stands in if `run` has yet to begin.
schema::ProgramT withRecordedDefaults(schema::ProgramT program, const RunFiles &run,
                                      const RunFiles &first);

/// Whether the script's run in `first` began under release 0.1, whichever has gone on with it.
bool beganUnderFirstRelease(const RunFiles &first);
/// That release chose the axis of `standardize` by the rank of a row, and not from the model.
void chooseAxesByRank(schema::DatasetT &dataset);

} // namespace voltaic::rt
