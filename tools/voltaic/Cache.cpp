#include "tools/voltaic/Cache.h"

#include "compiler/known_answers/KnownAnswers.h"
#include "compiler/target/cuda/Nvrtc.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "tools/voltaic/Device.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Config/llvm-config.h>
#include <llvm/Support/CachePruning.h>
#include <llvm/Support/MemoryBuffer.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/xxhash.h>

#include <map>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

/// An entry is its content followed by its digest. The key covers the compiler's own bytes, so it
/// also stands for the version of that format.
constexpr size_t kDigestLength = 32;

std::string digest(llvm::StringRef bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

std::string digestOfCompiler() {
  auto program = llvm::MemoryBuffer::getFile("/proc/self/exe", /*IsText=*/false,
                                             /*RequiresNullTerminator=*/false);
  if (!program)
    rt::fail("cannot read /proc/self/exe: {}", program.getError().message());
  return digest((*program)->getBuffer());
}

/// The PTX of no source at all names the architecture, and NVRTC's version and build.
std::string gpuKeyOf(int architecture) {
  return architecture == 0 ? "" : orThrow(cuda::compileToPtx("", architecture)).text;
}

std::string subjectOf(const LoweredProgram &lowered, const pipeline::Options &options) {
  flatbuffers::FlatBufferBuilder program;
  program.Finish(schema::Program::Pack(program, &lowered.program));
  return fmt::format("library {} {} {} {} {} {} {}", orThrow(pipeline::resolveTarget(options)),
                     gpuKeyOf(options.cudaArchitecture), options.gpuFreeBytes,
                     fmt::underlying(options.kernels), llvm::toHex(options.tactics),
                     pipeline::hashGraph(*lowered.graph, pipeline::HashScope::Library),
                     digest(llvm::toStringRef({program.GetBufferPointer(), program.GetSize()})));
}

/// Empty if the user has no cache folder.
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
  const llvm::StringRef library = (*buffer)->getBuffer().drop_back(kDigestLength);
  if (!(*buffer)->getBuffer().ends_with(digest(library)))
    return std::nullopt;
  return library.str();
}

void writeEntry(const fs::path &entry, const std::string &library) {
  try {
    fs::create_directories(entry.parent_path());
    rt::writeFile(entry, library + digest(library));
    // Drops what has not been used for a week.
    llvm::pruneCache(entry.parent_path().string(), {});
  } catch (const std::runtime_error &error) {
    rt::warn(fmt::format("the compiled model cannot be cached: {}", error.what()));
  }
}

} // namespace

std::string cached(const std::string &subject, llvm::function_ref<std::string()> make) {
  static const std::string compiler = digestOfCompiler();
  const fs::path entry =
      entryFor(digest(fmt::format("{} {} {}", compiler, LLVM_VERSION_STRING, subject)));
  if (std::optional<std::string> content = readEntry(entry))
    return std::move(*content);
  std::string content = make();
  writeEntry(entry, content);
  return content;
}

std::string_view cachedKnownAnswers(int architecture) {
  static std::map<int, std::string> programs;
  std::string &program = programs[architecture];
  if (program.empty())
    program = cached("known answers " + gpuKeyOf(architecture),
                     [&] { return orThrow(pipeline::compileKnownAnswers(architecture)); });
  return program;
}

rt::Artifact compileCached(const LoweredProgram &lowered, const pipeline::Options &options,
                           bool quiet) {
  const std::string library = cached(subjectOf(lowered, options), [&] {
    if (!quiet)
      fmt::print(stderr, "compiling {}\n", lowered.program.model);
    pipeline::Options whole = options;
    if (options.cudaArchitecture != 0)
      whole.knownAnswers = cachedKnownAnswers(options.cudaArchitecture);
    return orThrow(pipeline::compile(*lowered.graph, lowered.program, whole)).sharedObject;
  });
  rt::Artifact compiled = rt::Artifact::fromBytes(library, lowered.program.source_name);
  if (options.cudaArchitecture == 0 || options.gpuFreeBytes != 0 || lowered.program.memory != 0)
    return compiled;
  pipeline::Options fitted = options;
  fitted.gpuFreeBytes = budgetIfShort(compiled.manifest());
  if (fitted.gpuFreeBytes == 0)
    return compiled;
  return compileCached(lowered, fitted, quiet);
}

} // namespace voltaic::driver
