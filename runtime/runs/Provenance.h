// Where and how this process runs, for a run's manifest.
#pragma once

#include "runtime/exec/Device.h"

#include <nlohmann/json_fwd.hpp>

namespace voltaic::rt {

/// Returns an object with `command`, `directory`, `versions`, `host` and `git`.
nlohmann::ordered_json describeProcess(const Device &device);

} // namespace voltaic::rt
