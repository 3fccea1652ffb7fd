// Where the pipeline finds the code that earlier compilations have generated.
#pragma once

#include <fmt/format.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/xxhash.h>

#include <optional>
#include <string>

namespace voltaic::pipeline {

/// A key names all that its content depends on, apart from the compiler itself. Several threads may
/// call these functions at once, and a cache is free to forget.
class CodeCache {
public:
  virtual ~CodeCache() = default;
  virtual std::optional<std::string> find(const std::string &key) = 0;
  virtual void keep(const std::string &key, const std::string &content) = 0;
};

/// Returns a 128-bit hash in hexadecimal.
inline std::string digest(llvm::StringRef bytes) {
  const llvm::XXH128_hash_t hash = llvm::xxh3_128bits(llvm::arrayRefFromStringRef(bytes));
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

} // namespace voltaic::pipeline
