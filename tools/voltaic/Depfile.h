// Tells a build system when to compile a script again.
#pragma once

#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// A rule for Make or Ninja: `output` depends on the script, its imports, its data and `others`.
std::string dependencyRule(const std::filesystem::path &output, const Session &session,
                           const LoweredProgram &lowered,
                           std::vector<std::filesystem::path> others);

} // namespace voltaic::driver
