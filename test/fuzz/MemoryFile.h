#pragma once

#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "test/fuzz/Target.h"

#include <sys/mman.h>
#include <unistd.h>

#include <optional>

namespace voltaic::fuzz {

/// The runtime reads files by name, and a disk would be the slowest part of each run.
class MemoryFile {
public:
  explicit MemoryFile(std::string_view content = "") { rt::File(path, "wb").write(content); }
  ~MemoryFile() { close(descriptor); }
  MemoryFile(const MemoryFile &) = delete;

  std::string content() const { return rt::readFile(path); }

  /// What `read` makes of the file, or nothing if it refuses. Only an `Error` is a failure, and it
  /// must name the file.
  template <typename Read>
  auto tryTo(Read read) const -> std::optional<decltype(read(std::filesystem::path()))> {
    try {
      return read(path);
    } catch (const rt::Error &error) {
      const std::string message = error.what();
      require(message.find(path.native()) != std::string::npos, "this names the file: " + message);
      return std::nullopt;
    }
  }

  const int descriptor = memfd_create("fuzz", MFD_CLOEXEC);
  const std::filesystem::path path = "/proc/self/fd/" + std::to_string(descriptor);
};

} // namespace voltaic::fuzz
