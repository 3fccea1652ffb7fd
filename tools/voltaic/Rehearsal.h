// Walks through what a script will do, to find the faults that would otherwise show only after
// its training.
#pragma once

#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// Reports files that cannot be read or written, weights that do not fit their model, and the
/// saving of a model that has no weights yet. Files in `runDir` pass, as training may make them.
void rehearse(Session &session, const std::filesystem::path &runDir = {});

/// Protects every file that the script reads.
rt::OutputGuard guardOutputs(Session &session);

} // namespace voltaic::driver
