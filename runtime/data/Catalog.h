// What is known of each named dataset: its files, and where they are published.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace voltaic::rt {

/// One of a set's files, or a tar.gz archive of them all.
struct PublishedFile {
  /// In the cache, and on a mirror.
  std::string_view name;
  std::string address;
  /// `MD5` or `SHA-256`, whichever is published.
  const char *algorithm;
  std::string checksum;
  uint64_t mostBytes;

  bool isArchive() const { return name.ends_with(".tar.gz"); }
};

struct NamedSet {
  std::string_view name;
  /// The last belongs to the test split, if there is one.
  std::vector<std::string_view> files;
  /// Where torchvision, or the set's own archive, puts them.
  std::string_view subfolder;
  std::string_view systemFolder;
  std::vector<PublishedFile> published;
};

const std::vector<NamedSet> &namedSets();
const NamedSet &findSet(std::string_view name);

/// A file of a set, as published or unpacked. Empty if the folder does not hold it.
std::filesystem::path findFile(const std::filesystem::path &folder, std::string_view name);
std::vector<std::string_view> missingFiles(const std::filesystem::path &folder,
                                           const NamedSet &set);

} // namespace voltaic::rt
