// Tells `voltaic-rt` from a program that `compile --exe` has made of it.
#pragma once

#include <filesystem>

namespace voltaic::rt {

/// Returns this program's own file if it carries an artifact, and an empty path in `voltaic-rt`.
std::filesystem::path carriedArtifact();

} // namespace voltaic::rt
