// What is known of each named dataset: its files, and where they are published.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace voltaic::rt {

/// One of a set's files, or a tar.gz archive of them all.
struct PublishedFile {
  /// The file's name in the cache and on a mirror.
  std::string_view name;
  std::string address;
  /// `MD5` or `SHA-256`, whichever is published.
  const char *algorithm;
  std::string checksum;
  uint64_t maxBytes;

  bool isArchive() const { return name.ends_with(".tar.gz"); }
};

struct NamedSet {
  std::string_view name;
  /// The last file belongs to the test split, if there is one.
  std::vector<std::string_view> files;
  /// The subfolder in which torchvision, or the set's own archive, puts the files.
  std::string_view subfolder;
  std::string_view systemFolder;
  std::vector<PublishedFile> published;
};

const std::vector<NamedSet> &namedSets();
const NamedSet &findSet(std::string_view name);

/// Finds a set's file under its published or unpacked name. The path is empty if it is absent.
std::filesystem::path findFile(const std::filesystem::path &folder, std::string_view name);
std::vector<std::string_view> missingFiles(const std::filesystem::path &folder,
                                           const NamedSet &set);

} // namespace voltaic::rt
