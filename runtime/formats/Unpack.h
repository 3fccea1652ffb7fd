// Unpacks tar.gz archives, through libarchive.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace voltaic::rt {

/// Writes the archive's files of those names, at whatever depth they lie, directly into `folder`.
/// Each appears whole or not at all. `origin` stands for the archive in errors.
void unpack(const std::filesystem::path &archiveFile, std::vector<std::string_view> names,
            const std::filesystem::path &folder, const std::string &origin);

} // namespace voltaic::rt
