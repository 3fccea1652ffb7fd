#include "runtime/runs/RunFiles.h"

#include "runtime/support/Error.h"
#include "runtime/support/FolderLock.h"
#include "runtime/support/Text.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>

namespace voltaic::rt {
namespace {

fs::path numberedFolder(const std::string &stem, int64_t number) {
  return fs::path(kRunsFolder) / fmt::format("{}-{:03}", stem, number);
}

/// Returns whether the folder is new. Its parent is synced, or a power cut could lose it.
bool createFolder(const fs::path &folder) {
  std::error_code error;
  const bool isNew = fs::create_directory(folder, error);
  if (error)
    fail("cannot create the folder {}: {}", folder.string(),
         error == std::errc::file_exists ? std::strerror(ENOTDIR) : error.message());
  if (isNew)
    File(fs::absolute(folder).parent_path(), "re").syncFlushed();
  return isNew;
}

} // namespace

fs::path RunFiles::checkpointFile(int64_t step) const {
  return checkpointFolder() / fmt::format("step-{:08}.ckpt", step);
}

fs::path RunFiles::folderOfTrain(int64_t trainIndex) const {
  return trainIndex == 0 ? folder : folder / fmt::format("train-{}", trainIndex + 1);
}

bool RunFiles::isInUse() const { return FolderLock::isHeld(folder); }

bool RunFiles::holdsRun() const {
  return fs::exists(manifestFile()) || fs::exists(metricsFile()) || fs::exists(weightsFile()) ||
         fs::exists(startFile()) || !checkpointSteps().empty();
}

std::vector<int64_t> RunFiles::checkpointSteps() const {
  return numberedEntries(checkpointFolder(), "step-", ".ckpt");
}

fs::path makeFolder(const fs::path &folder) {
  fs::path made;
  std::error_code absent;
  for (const fs::path &name : folder) {
    made /= name;
    if (!fs::is_directory(made, absent))
      createFolder(made);
  }
  return folder;
}

std::vector<fs::path> numberedRunFolders(const std::string &stem) {
  std::vector<fs::path> folders;
  for (const int64_t number : numberedEntries(kRunsFolder, stem + "-", ""))
    folders.push_back(numberedFolder(stem, number));
  return folders;
}

fs::path claimRunFolder(const std::string &stem) {
  // The file is opened for appending, so that two runs that start together cannot corrupt it.
  if (File ignore(makeFolder(kRunsFolder) / ".gitignore", "a"); ignore.size() == 0)
    ignore.write("*\n");
  const std::vector<int64_t> numbers = numberedEntries(kRunsFolder, stem + "-", "");
  // Creating a folder is what claims its number.
  for (int64_t number = numbers.empty() ? 1 : numbers.front() + 1;; ++number) {
    fs::path folder = numberedFolder(stem, number);
    if (createFolder(folder))
      return folder;
  }
}

std::vector<int64_t> numberedEntries(const fs::path &folder, std::string_view prefix,
                                     std::string_view suffix) {
  std::vector<int64_t> numbers;
  std::error_code absent;
  for (const fs::directory_entry &entry : fs::directory_iterator(folder, absent)) {
    const std::string name = entry.path().filename().string();
    if (!name.starts_with(prefix) || !name.ends_with(suffix))
      continue;
    const std::string digits =
        name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
    if (const auto number = parseNumber<uint32_t>(digits))
      numbers.push_back(*number);
  }
  std::ranges::sort(numbers, std::greater());
  return numbers;
}

} // namespace voltaic::rt
