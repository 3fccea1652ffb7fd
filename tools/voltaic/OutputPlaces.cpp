#include "tools/voltaic/OutputPlaces.h"

#include "runtime/cli/OutputGuard.h"
#include "runtime/data/Outputs.h"
#include "runtime/runs/RunFiles.h"

namespace voltaic::driver {

namespace fs = std::filesystem;

std::string OutputPlaces::toWrite(const std::string &path, size_t parts) {
  if (std::error_code absent; folder.empty() || fs::is_other(path, absent))
    return path;
  fs::path place = folder;
  for (const fs::path &part : fs::path(path).lexically_normal().relative_path())
    place /= part == ".." ? "up" : part;
  rt::makeFolder(place.parent_path());
  for (const fs::path &file : rt::predictionFiles(path, parts))
    moved[rt::OutputGuard::canonicalPath(file)] = place.parent_path() / file.filename();
  return place;
}

std::string OutputPlaces::toRead(const std::string &path) const {
  const auto found = moved.find(rt::OutputGuard::canonicalPath(path));
  return found == moved.end() ? path : found->second.string();
}

} // namespace voltaic::driver
