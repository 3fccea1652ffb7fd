#include "runtime/cli/OutputGuard.h"

#include "runtime/abi/Fields.h"
#include "runtime/support/Error.h"

namespace voltaic::rt {

namespace fs = std::filesystem;

fs::path OutputGuard::canonicalPath(const fs::path &path) {
  std::error_code error;
  fs::path canonical = path.empty() ? path : fs::weakly_canonical(fs::absolute(path), error);
  return error ? path : canonical;
}

void OutputGuard::protect(const fs::path &file, std::string what) {
  files.emplace_back(canonicalPath(file), std::move(what));
}

void OutputGuard::protectData(const schema::DatasetT &dataset) {
  schema::forEachPath(dataset, [&](const std::string &file) {
    protect(file, fmt::format("the data of `{}`", dataset.name));
  });
}

bool OutputGuard::isInRun(const fs::path &path) const {
  return !runFolder.empty() && canonicalPath(path).string().starts_with((runFolder / "").string());
}

bool OutputGuard::belongsToRun(const fs::path &path) const {
  const bool isCheckpoint =
      path.parent_path().filename() == "checkpoints" && path.extension() == ".ckpt";
  if (!isCheckpoint && path.filename() != "weights.safetensors" &&
      path.filename() != "start.safetensors" && path.filename() != "manifest.json" &&
      path.filename() != "metrics.jsonl")
    return false;
  const fs::path folder = isCheckpoint ? path.parent_path().parent_path() : path.parent_path();
  std::error_code absent;
  return folder == runFolder || (fs::exists(folder / "manifest.json", absent) &&
                                 fs::exists(folder / "metrics.jsonl", absent));
}

void OutputGuard::check(const fs::path &output) const {
  const fs::path path = canonicalPath(output);
  std::error_code absent;
  // A pipe or a terminal keeps nothing that could be lost.
  if (fs::is_other(output, absent))
    return;
  for (const auto &[file, what] : files)
    if (file == path || fs::equivalent(file, path, absent))
      fail("writing `{}` would replace {}", output.string(), what);
  if (path.extension() == ".vt" && fs::exists(path, absent))
    fail("writing `{}` would replace a script", output.string());
  if (belongsToRun(path))
    fail("writing `{}` would replace a file of a run; choose another name", output.string());
  if (fs::is_directory(path, absent))
    fail("cannot write `{}`: it is a folder", output.string());
  if (!fs::is_directory(path.parent_path(), absent) && !isInRun(path))
    fail("cannot write `{}`: there is no folder `{}`", output.string(),
         output.parent_path().string());
}

} // namespace voltaic::rt
