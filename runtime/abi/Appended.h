// How `compile --exe` puts an artifact at the end of a program.
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>

namespace voltaic {

/// Such a program ends with the artifact, the artifact's size as a u64, and this mark.
constexpr std::string_view kAppendedMark = "VT-EXE1.";

inline std::string withArtifact(std::string program, std::string_view artifact) {
  const uint64_t size = artifact.size();
  program.append(artifact).append(reinterpret_cast<const char *>(&size), sizeof size);
  return program.append(kAppendedMark);
}

inline std::optional<std::string_view> appendedArtifact(std::string_view program) {
  uint64_t size = 0;
  if (!program.ends_with(kAppendedMark) || program.size() < kAppendedMark.size() + sizeof size)
    return std::nullopt;
  const size_t end = program.size() - kAppendedMark.size() - sizeof size;
  std::memcpy(&size, program.data() + end, sizeof size);
  return size <= end ? std::optional(program.substr(end - size, size)) : std::nullopt;
}

} // namespace voltaic
