#include "runtime/train/RunFiles.h"

#include "runtime/core/File.h"
#include "runtime/support/Text.h"

#include <fmt/core.h>
#include <sys/file.h>

#include <cerrno>

namespace voltaic::rt {

namespace fs = std::filesystem;

fs::path RunFiles::checkpointFile(int64_t step) const {
  return checkpointFolder() / fmt::format("step-{:08}.ckpt", step);
}

fs::path RunFiles::folderOfTrain(int64_t trainIndex) const {
  return trainIndex == 0 ? folder : folder / fmt::format("train-{}", trainIndex + 1);
}

bool RunFiles::isInUse() const {
  return flock(File(folder, "re").descriptor(), LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

bool RunFiles::holdsRun() const {
  return fs::exists(manifestFile()) || fs::exists(metricsFile()) || fs::exists(weightsFile()) ||
         fs::exists(startFile()) || !checkpointSteps().empty();
}

std::vector<int64_t> RunFiles::checkpointSteps() const {
  return numberedEntries(checkpointFolder(), "step-", ".ckpt");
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
