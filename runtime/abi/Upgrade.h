// Brings the manifest of a library of ABI 1 up to date. No other code of the runtime knows that
// form.
#pragma once

#include "runtime/abi/Entries.h"

#include <charconv>

namespace voltaic::schema {

inline constexpr uint32_t kOldestAbiVersion = 1;

/// ABI 1 identifies an entry by its name alone, which has the form of `EntryKey::name`.
inline EntryKey parseAbi1Name(std::string_view name) {
  const auto take = [&](std::string_view prefix) {
    const bool isThere = name.starts_with(prefix);
    name.remove_prefix(isThere ? prefix.size() : 0);
    return isThere;
  };
  const auto takeNumber = [&] {
    int64_t number = 0;
    name = {std::from_chars(name.begin(), name.end(), number).ptr, name.end()};
    return number;
  };
  EntryKey key{.isShard = take("share/")};
  const std::string_view stem = name.substr(0, name.find('.'));
  for (const EntryKind kind : EnumValuesEntryKind())
    if (stem == snakeCase(EnumNameEntryKind(kind)))
      key.kind = kind;
  if (key.kind == EntryKind::Other)
    return {};
  take(stem);
  if (take(".length"))
    key.length = takeNumber();
  if (take(".rows"))
    return key.distinctRows(takeNumber());
  return take(".") ? key.shortBatch(takeNumber()) : key;
}

/// The entries that the state's tensors name must exist.
inline void upgradeFromAbi1(ManifestT &manifest) {
  ProgramT none;
  ProgramT &program = manifest.program ? *manifest.program : none;
  for (const auto &entry : manifest.entries) {
    setKey(*entry, parseAbi1Name(entry->name));
    if (std::ranges::count(program.whole_batch_entries, entry->name) != 0)
      entry->padding_obstacle = "the rows of a batch interact";
    for (const auto &reason : program.whole_batch_reasons)
      if (reason->name == entry->name)
        entry->padding_obstacle = reason->value;
    for (const auto &port : entry->outputs)
      if (port->role == Role::BadIndex && port->name.find(kValueMark) != std::string::npos)
        port->role = Role::BadValue;
  }
  for (const auto &tensor : manifest.state) {
    manifest.entries[tensor->import_entry]->kind = EntryKind::ImportState;
    manifest.entries[tensor->export_entry]->kind = EntryKind::ExportState;
  }
  program.whole_batch_entries.clear();
  program.whole_batch_reasons.clear();
}

} // namespace voltaic::schema
