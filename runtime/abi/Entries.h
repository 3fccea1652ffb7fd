// How the compiler and the runtime identify an entry point, and what they ask of its ports.
#pragma once

#include "runtime/abi/Fields.h"

#include <algorithm>
#include <cctype>

namespace voltaic::schema {

/// The IR's spelling of an enumerator: `InitWeights` is `init_weights`.
inline std::string snakeCase(std::string_view enumerator) {
  std::string text;
  for (const char letter : enumerator) {
    if (std::isupper(letter) && !text.empty())
      text += '_';
    text += static_cast<char>(std::tolower(letter));
  }
  return text;
}

/// Tells an entry from the others of its artifact. The fields are those of `Entry` in manifest.fbs.
/// `{EntryKind::Train}` is the step for full batches, and the methods give its specializations.
struct EntryKey {
  EntryKind kind = EntryKind::Other;
  int64_t length = 0;
  BatchForm form = BatchForm::Full;
  int64_t rows = 0;
  bool isShard = false;

  bool operator==(const EntryKey &) const = default;

  /// The longest bucket needs no specialization, since the plain entry can take any row.
  EntryKey inBucket(const Fields &inputs, int64_t bucket) const {
    return {kind, bucket == bucketsOf(inputs).back() ? 0 : bucket, form, rows, isShard};
  }
  EntryKey shortBatch(int64_t size) const {
    return {kind, length, BatchForm::Short, size, isShard};
  }
  EntryKey distinctRows(int64_t size) const {
    return {kind, length, BatchForm::Distinct, size, isShard};
  }
  EntryKey shard() const { return {kind, length, form, rows, true}; }

  /// A label such as `train`, `evaluate.length16.7` or `share/train.rows8`.
  std::string name() const {
    std::string text = (isShard ? "share/" : "") + snakeCase(EnumNameEntryKind(kind));
    if (length > 0)
      text += ".length" + std::to_string(length);
    if (form != BatchForm::Full)
      text += (form == BatchForm::Short ? "." : ".rows") + std::to_string(rows);
    return text;
  }
};

inline EntryKey keyOf(const EntryT &entry) {
  return {entry.kind, entry.length, entry.form, entry.rows, entry.is_shard};
}

inline void setKey(EntryT &entry, const EntryKey &key) {
  std::tie(entry.kind, entry.length, entry.form, entry.rows, entry.is_shard) =
      std::tie(key.kind, key.length, key.form, key.rows, key.isShard);
}

/// Null if the artifact has no such entry.
inline const EntryT *findEntry(const ManifestT &manifest, const EntryKey &key) {
  const auto found = std::ranges::find_if(manifest.entries,
                                          [&](const auto &entry) { return keyOf(*entry) == key; });
  return found == manifest.entries.end() ? nullptr : found->get();
}

/// Whether the entry takes only batches of its own size.
inline bool takesWholeBatches(const EntryT &entry) { return !entry.padding_obstacle.empty(); }

constexpr bool isBatch(Role role) { return role == Role::Input || role == Role::Target; }
constexpr bool isMetric(Role role) { return role == Role::MetricSum || role == Role::MetricWeight; }
/// Whether a value other than 0 stops the run, with the port's name as the message.
constexpr bool isCheck(Role role) { return role == Role::BadIndex || role == Role::BadValue; }

/// Stands for the offending value in the message of a BadValue port.
inline constexpr std::string_view kValueMark = "{value}";

} // namespace voltaic::schema
