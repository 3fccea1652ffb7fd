#pragma once

#include <filesystem>

namespace voltaic::rt {

/// This program's own file if it is a trainer, which carries its artifact. Empty in `voltaic-rt`.
std::filesystem::path carriedArtifact();

} // namespace voltaic::rt
