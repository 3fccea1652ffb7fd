// Reads a 64-bit shared object of any architecture as data, without loading it.
#pragma once

#include <elf.h>

#include <optional>
#include <string>
#include <string_view>

namespace voltaic::rt {

class ElfImage {
public:
  /// Returns nothing for other bytes, and throws if they end before the segments do, since the
  /// dynamic loader would fault on that. `bytes` must outlive the result.
  static std::optional<ElfImage> parse(std::string_view bytes, const std::string &name);

  int machine() const { return header.e_machine; }
  std::optional<std::string_view> findSection(std::string_view sectionName) const;

private:
  ElfImage(std::string_view bytes, std::string name) : bytes(bytes), name(std::move(name)) {}

  std::string_view slice(uint64_t offset, uint64_t length) const;
  template <typename Record>
  Record recordAt(uint64_t tableOffset, size_t index) const;

  std::string_view bytes;
  std::string name;
  Elf64_Ehdr header{};
};

} // namespace voltaic::rt
