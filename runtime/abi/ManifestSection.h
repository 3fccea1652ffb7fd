// Where an artifact's manifest is found by a reader that does not run its code.
#pragma once

#include <cstdint>
#include <string_view>

namespace voltaic {

/// The ELF section that holds `ArtifactVersions` and, right after them, the manifest.
constexpr std::string_view kManifestSection = ".voltaic";

struct ArtifactVersions {
  uint32_t abi;
  uint32_t numerics;
};

} // namespace voltaic
