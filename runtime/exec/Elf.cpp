#include "runtime/exec/Elf.h"

#include "runtime/support/Error.h"

#include <algorithm>
#include <cstring>

namespace voltaic::rt {

std::string_view ElfImage::slice(uint64_t offset, uint64_t length) const {
  if (offset > bytes.size() || length > bytes.size() - offset)
    fail("{} is cut short at {} bytes; compile or copy it again", name, bytes.size());
  return bytes.substr(offset, length);
}

template <typename Record>
Record ElfImage::recordAt(uint64_t tableOffset, size_t index) const {
  Record record;
  std::memcpy(&record, &slice(tableOffset, (index + 1) * sizeof record)[index * sizeof record],
              sizeof record);
  return record;
}

std::optional<ElfImage> ElfImage::parse(std::string_view bytes, const std::string &name) {
  if (!bytes.starts_with(ELFMAG))
    return std::nullopt;
  ElfImage image(bytes, name);
  const Elf64_Ehdr &header = image.header = image.recordAt<Elf64_Ehdr>(0, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_DYN)
    return std::nullopt;
  image.slice(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  for (size_t index = 0; index < header.e_phnum; ++index) {
    const auto segment = image.recordAt<Elf64_Phdr>(header.e_phoff, index);
    image.slice(segment.p_offset, segment.p_filesz);
  }
  return image;
}

std::optional<std::string_view> ElfImage::findSection(std::string_view sectionName) const {
  if (header.e_shstrndx >= header.e_shnum)
    return std::nullopt;
  const auto table = recordAt<Elf64_Shdr>(header.e_shoff, header.e_shstrndx);
  const std::string_view names = slice(table.sh_offset, table.sh_size);
  const std::string wanted = std::string(sectionName) + '\0';
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const auto section = recordAt<Elf64_Shdr>(header.e_shoff, index);
    if (names.substr(std::min<size_t>(section.sh_name, names.size())).starts_with(wanted))
      return slice(section.sh_offset, section.sh_size);
  }
  return std::nullopt;
}

} // namespace voltaic::rt
