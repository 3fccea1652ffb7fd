#include "runtime/exec/Artifact.h"

#include "runtime/abi/Appended.h"
#include "runtime/abi/ManifestSection.h"
#include "runtime/abi/Upgrade.h"
#include "runtime/exec/Elf.h"
#include "runtime/support/CheckedUnpack.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Processor.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

namespace voltaic::rt {
namespace {

#if defined(__x86_64__)
constexpr int kHostMachine = EM_X86_64;
#else
constexpr int kHostMachine = EM_AARCH64;
#endif

std::string_view machineName(int machine) {
  if (machine == EM_X86_64)
    return "x86-64";
  return machine == EM_AARCH64 ? "aarch64" : "another architecture";
}

[[noreturn]] void failForeign(const std::string &name) {
  fail("{} is not a Voltaic artifact; make one with `voltaic compile FILE.vt`", name);
}

/// Damaged code could crash or train wrongly. `strip` drops the checksum, so it may be absent.
void checkSum(std::string_view bytes, const std::string &name) {
  constexpr std::string_view kMark = VOLTAIC_CHECKSUM_MARK;
  uint64_t stored = 0;
  if (!bytes.ends_with(kMark) || bytes.size() < kMark.size() + sizeof stored)
    return;
  const size_t covered = bytes.size() - kMark.size() - sizeof stored;
  std::memcpy(&stored, bytes.data() + covered, sizeof stored);
  if (stored != XXH3_64bits(bytes.data(), covered))
    fail("{} is damaged: its checksum is wrong; compile or copy it again", name);
}

ElfImage checkedImage(std::string_view bytes, const std::string &name) {
  checkSum(bytes, name);
  const std::optional<ElfImage> image = ElfImage::parse(bytes, name);
  // A foreign library is refused before it is loaded, since loading would run its constructors.
  if (!image || bytes.find(VOLTAIC_QUERY_SYMBOL) == std::string_view::npos)
    failForeign(name);
  return *image;
}

void checkVersions(ArtifactVersions versions, const std::string &name) {
  const auto require = [&](std::string_view what, uint32_t found, uint32_t oldest,
                           uint32_t expected) {
    if (found < oldest || found > expected)
      fail("{} has {} version {}, but this runtime needs version {}; compile it again with "
           "Voltaic {}",
           name, what, found, expected, VOLTAIC_VERSION);
  };
  require("ABI", versions.abi, schema::kOldestAbiVersion, VOLTAIC_ABI_VERSION);
  // A library holds its own arithmetic, and that of the runtime is the same in every version.
  require("numerics", versions.numerics, 1, VOLTAIC_NUMERICS_VERSION);
}

/// A library loaded from a private copy, so that compiling again cannot disturb a running job.
class SharedObject {
public:
  SharedObject(std::string_view bytes, const std::string &name) {
    if (const int machine = checkedImage(bytes, name).machine(); machine != kHostMachine)
      fail("{} was compiled for {}, but this machine is {}", name, machineName(machine),
           machineName(kHostMachine));
    const int memory = memfd_create("voltaic-artifact", MFD_CLOEXEC);
    if (memory < 0)
      fail("cannot load {}: {}", name, std::strerror(errno));
    copy = std::make_unique<File>(pathOf(memory), "w+be");
    close(memory);
    copy->write(bytes);
    copy->flush();
    // The loader knows libraries by path, so the descriptor stays open for as long as the library.
    handle.reset(dlopen(pathOf(copy->descriptor()).c_str(), RTLD_NOW | RTLD_LOCAL));
    if (!handle)
      fail("cannot load {}: {}", name, dlerror());
  }

  void *symbol(const char *symbolName) const { return dlsym(handle.get(), symbolName); }

private:
  static std::string pathOf(int descriptor) { return fmt::format("/proc/self/fd/{}", descriptor); }

  std::unique_ptr<File> copy;
  std::unique_ptr<void, int (*)(void *)> handle{nullptr, dlclose};
};

const voltaic_library_v1_t &query(const SharedObject &object, const std::string &name) {
  const auto function = reinterpret_cast<voltaic_query_t>(object.symbol(VOLTAIC_QUERY_SYMBOL));
  const voltaic_library_v1_t *library = function ? function() : nullptr;
  if (!library)
    failForeign(name);
  checkVersions({library->abi_version, library->numerics_version}, name);
  return *library;
}

schema::ManifestT unpackManifest(std::string_view bytes, uint32_t abi, const std::string &name) {
  // The bytes are copied because they may be unaligned in the file.
  const std::vector<uint8_t> aligned(bytes.begin(), bytes.end());
  auto manifest = checkedUnpack<schema::Manifest>(aligned, schema::VerifyManifestBuffer);
  const auto hasEntries = [&](const auto &tensor) {
    return std::max(tensor->import_entry, tensor->export_entry) < manifest.entries.size();
  };
  if (manifest.variants.empty() || !std::ranges::all_of(manifest.state, hasEntries))
    fail("{} has a damaged manifest; compile or copy it again", name);
  if (abi == 1)
    schema::upgradeFromAbi1(manifest);
  return manifest;
}

size_t pickVariant(const schema::ManifestT &manifest, std::string_view wanted,
                   const std::string &name) {
  std::vector<std::string> missing;
  for (size_t index = 0; index < manifest.variants.size(); ++index) {
    const schema::VariantT &variant = *manifest.variants[index];
    if (!wanted.empty() && variant.name != wanted)
      continue;
    missing = variant.cpu_features;
    std::erase_if(missing, hasCpuFeature);
    if (missing.empty())
      return index;
  }
  if (missing.empty())
    fail("{} has no code for `{}`", name, wanted);
  fail("{} needs a processor with {}, which this one lacks", name, fmt::join(missing, ", "));
}

/// Reads a library, or extracts the one in a program made by `compile --exe`.
std::string readArtifact(const std::filesystem::path &file) {
  std::string bytes = readFile(file);
  if (const auto appended = appendedArtifact(bytes))
    return std::string(*appended);
  return bytes;
}

} // namespace

struct Artifact::Library {
  Library(std::string_view bytes, const std::string &name)
      : name(name), object(bytes, name), table(query(object, name)),
        manifest(
            unpackManifest({reinterpret_cast<const char *>(table.manifest), table.manifest_bytes},
                           table.abi_version, name)) {}

  std::string name;
  SharedObject object;
  voltaic_library_v1_t table;
  schema::ManifestT manifest;
  size_t variant = 0;
};

Artifact Artifact::load(const std::filesystem::path &file, std::string_view variant) {
  return fromBytes(readArtifact(file), file.string(), variant);
}

Artifact Artifact::fromBytes(std::string_view bytes, const std::string &name,
                             std::string_view variant) {
  auto library = std::make_shared<Library>(bytes, name);
  library->variant = pickVariant(library->manifest, variant, name);
  Artifact artifact;
  artifact.library = std::move(library);
  return artifact;
}

const std::string &Artifact::name() const { return library->name; }

const schema::ManifestT &Artifact::manifest() const { return library->manifest; }

uint32_t Artifact::numericsVersion() const { return library->table.numerics_version; }

const schema::VariantT &Artifact::variant() const { return *manifest().variants[library->variant]; }

uint32_t Artifact::indexOf(const EntryKey &key) const {
  for (uint32_t index = 0; index < manifest().entries.size(); ++index)
    if (schema::keyOf(*manifest().entries[index]) == key)
      return index;
  fail("{} has no `{}` entry", name(), key.name());
}

voltaic_entry_t Artifact::code(uint32_t entry) const {
  return library->table.entries[library->variant * manifest().entries.size() + entry];
}

schema::ManifestT readManifest(const std::filesystem::path &file) {
  const std::string name = file.string();
  const std::string bytes = readArtifact(file);
  const auto section = checkedImage(bytes, name).findSection(kManifestSection);
  ArtifactVersions versions{};
  if (!section || section->size() < sizeof versions)
    fail("{} lacks the section `{}`, which holds the manifest; compile it again", name,
         kManifestSection);
  std::memcpy(&versions, section->data(), sizeof versions);
  checkVersions(versions, name);
  return unpackManifest(section->substr(sizeof versions), versions.abi, name);
}

} // namespace voltaic::rt
