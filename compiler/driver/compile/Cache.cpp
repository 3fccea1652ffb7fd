#include "compiler/driver/compile/Cache.h"

#include "runtime/support/Console.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"

#include <fmt/ranges.h>
#include <llvm-c/Core.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/FileSystem.h>
#include <llvm/Support/MemoryBuffer.h>

#include <atomic>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;
using pipeline::digest;

/// An entry is its content followed by its digest. Its name covers the compiler's own bytes, so
/// this format needs no version.
constexpr size_t kDigestLength = 32;
/// This holds hundreds of libraries, even of large models.
constexpr uint64_t kMaxCacheBytes = uint64_t{1} << 30;

std::string identifyCompiler() {
  auto program = llvm::MemoryBuffer::getFile("/proc/self/exe", /*IsText=*/false,
                                             /*RequiresNullTerminator=*/false);
  if (!program)
    rt::fail("cannot read /proc/self/exe: {}", program.getError().message());
  // LLVM is a shared library, which the system may update on its own.
  std::array<unsigned, 3> llvmVersion{};
  LLVMGetVersion(&llvmVersion[0], &llvmVersion[1], &llvmVersion[2]);
  return fmt::format("{} {}", digest((*program)->getBuffer()), fmt::join(llvmVersion, "."));
}

/// Returns an empty path if the user has no cache folder.
fs::path entryFor(const std::string &key) {
  static const std::string compiler = identifyCompiler();
  const fs::path folder = rt::cacheFolder("compiled");
  // `pruneCache` touches only files with this prefix.
  return folder.empty() ? folder : folder / ("llvmcache-" + digest(compiler + " " + key));
}

/// Each writer has a draft of its own. Nothing is synced, since the digest shows a lost write.
void writeEntry(const fs::path &entry, const std::string &content) {
  fs::create_directories(entry.parent_path());
  llvm::SmallString<16> suffix;
  llvm::sys::fs::createUniquePath(".%%%%%%%%%%%%", suffix, /*MakeAbsolute=*/false);
  const fs::path draft = fs::path(entry).concat(suffix.c_str());
  try {
    rt::File file(draft, "wbe");
    file.write(content);
    file.write(digest(content));
    file.flush();
    fs::rename(draft, entry);
  } catch (const std::runtime_error &) {
    std::ignore = llvm::sys::fs::remove(draft.string());
    throw;
  }
}

class UserCache : public pipeline::CodeCache {
public:
  std::optional<std::string> find(const std::string &key) override {
    auto buffer = llvm::MemoryBuffer::getFile(entryFor(key).string(), /*IsText=*/false,
                                              /*RequiresNullTerminator=*/false,
                                              /*IsVolatile=*/true);
    if (!buffer || (*buffer)->getBufferSize() < kDigestLength)
      return std::nullopt;
    const llvm::StringRef content = (*buffer)->getBuffer().drop_back(kDigestLength);
    if (!(*buffer)->getBuffer().ends_with(digest(content)))
      return std::nullopt;
    return content.str();
  }

  void keep(const std::string &key, const std::string &content) override {
    const fs::path entry = entryFor(key);
    try {
      if (entry.empty())
        rt::fail("{}", rt::kNoCacheFolder);
      // The policy also drops the entries that have not been used for a week. Pruning comes first,
      // since it may be what makes room.
      if (!hasPruned.exchange(true))
        llvm::pruneCache(entry.parent_path().string(), {.MaxSizeBytes = kMaxCacheBytes});
      writeEntry(entry, content);
    } catch (const std::runtime_error &error) {
      if (!hasWarned.exchange(true))
        rt::warn(fmt::format("the compiled model cannot be cached: {}", error.what()));
    }
  }

private:
  std::atomic<bool> hasPruned = false, hasWarned = false;
};

} // namespace

pipeline::CodeCache &userCache() {
  static UserCache cache;
  return cache;
}

std::string cached(const std::string &key, llvm::function_ref<std::string()> make) {
  if (std::optional<std::string> content = userCache().find(key))
    return std::move(*content);
  std::string content = make();
  userCache().keep(key, content);
  return content;
}

} // namespace voltaic::driver
