// Where and how this process runs, for a run's manifest.
#pragma once

#include "runtime/exec/Executor.h"

#include <nlohmann/json_fwd.hpp>

namespace voltaic::rt {

/// `command`, `directory`, `versions`, `host` and `git`.
nlohmann::ordered_json describeProcess(const Executor &executor, int threads);

} // namespace voltaic::rt
