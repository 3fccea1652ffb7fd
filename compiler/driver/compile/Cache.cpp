#include "compiler/driver/compile/Cache.h"

#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/xxhash.h>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

/// An entry is its content followed by its digest. Its name covers the compiler's own bytes, so
/// this format needs no version.
constexpr size_t kDigestLength = 32;

std::string digestOfCompiler() {
  auto program = llvm::MemoryBuffer::getFile("/proc/self/exe", /*IsText=*/false,
                                             /*RequiresNullTerminator=*/false);
  if (!program)
    rt::fail("cannot read /proc/self/exe: {}", program.getError().message());
  return digest((*program)->getBuffer());
}

/// Returns an empty path if the user has no cache folder.
fs::path entryFor(const std::string &key) {
  llvm::SmallString<128> folder;
  if (!llvm::sys::path::cache_directory(folder))
    return {};
  // `pruneCache` touches only files with this prefix.
  return fs::path(folder.c_str()) / "voltaic" / "compiled" / ("llvmcache-" + key);
}

std::optional<std::string> readEntry(const fs::path &entry) {
  auto buffer = llvm::MemoryBuffer::getFile(entry.string());
  if (!buffer || (*buffer)->getBufferSize() < kDigestLength)
    return std::nullopt;
  const llvm::StringRef content = (*buffer)->getBuffer().drop_back(kDigestLength);
  if (!(*buffer)->getBuffer().ends_with(digest(content)))
    return std::nullopt;
  return content.str();
}

void writeEntry(const fs::path &entry, const std::string &content) {
  try {
    fs::create_directories(entry.parent_path());
    rt::writeFile(entry, content + digest(content));
    // The default policy drops the entries that have not been used for a week.
    llvm::pruneCache(entry.parent_path().string(), {});
  } catch (const std::runtime_error &error) {
    rt::warn(fmt::format("the compiled model cannot be cached: {}", error.what()));
  }
}

} // namespace

std::string digest(llvm::StringRef bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string cached(const std::string &key, llvm::function_ref<std::string()> make) {
  static const std::string compiler = digestOfCompiler();
  const fs::path entry =
      entryFor(digest(fmt::format("{} {} {}", compiler, LLVM_VERSION_STRING, key)));
  if (std::optional<std::string> content = readEntry(entry))
    return std::move(*content);
  std::string content = make();
  writeEntry(entry, content);
  return content;
}

} // namespace voltaic::driver
