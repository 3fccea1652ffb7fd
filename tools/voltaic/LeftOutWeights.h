// A library has one model and none of the script's statements, so it starts from new weights.
#pragma once

#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// Warns of each statement that gives values to weights of `compiled` when the script is run.
void warnOfLeftOutWeights(Session &session, const LoweredProgram &compiled);

} // namespace voltaic::driver
