#include "runtime/data/Repeats.h"

#include <xxhash.h>

#include <bit>
#include <cstring>

namespace voltaic::rt {
namespace {

constexpr uint32_t kNoNumber = UINT32_MAX;

/// Hashing a row costs about a quarter of this many operations. Only rows that cost more are
/// deduplicated, so data without repeats loses little, and only in its first pass.
constexpr int64_t kMinFlopsPerRow = 4096;
constexpr int64_t kMinFlopsPerByte = 16;

size_t bytesOfRow(const Rows &rows) {
  size_t bytes = 0;
  for (const Feed *feed : rows.feeds())
    bytes += feed->array->rowWidth() * feed->length * feed->array->elementBytes();
  return bytes;
}

} // namespace

RowInterner::RowInterner(const Rows &rows, size_t maxRows)
    : asked(bytesOfRow(rows)), candidate(asked.size()),
      table(std::bit_ceil(2 * maxRows), kNoNumber) {
  for (const Feed *feed : rows.feeds())
    pieces.push_back({feed, feed->array->rowWidth()});
}

void RowInterner::read(uint32_t row, std::vector<std::byte> &bytes) const {
  std::byte *next = bytes.data();
  for (const auto &[feed, stride] : pieces) {
    feed->array->copy((row + feed->offset) * stride, feed->length * stride, next);
    next += feed->length * stride * feed->array->elementBytes();
  }
}

uint32_t RowInterner::numberOf(uint32_t row) {
  read(row, asked);
  const uint64_t hash = XXH3_64bits(asked.data(), asked.size());
  for (size_t slot = hash;; ++slot) {
    uint32_t &number = table[slot & (table.size() - 1)];
    if (number == kNoNumber) {
      number = firsts.size();
      firsts.push_back(row);
      hashes.push_back(hash);
      return number;
    }
    if (hashes[number] != hash)
      continue;
    read(firsts[number], candidate);
    if (std::memcmp(asked.data(), candidate.data(), asked.size()) == 0)
      return number;
  }
}

DistinctRows::DistinctRows(const Rows &rows)
    : numbering(rows, rows.count()), numberOfRow(rows.count(), kNoNumber),
      slotOfNumber(rows.count(), kNoNumber) {}

std::span<const uint32_t> DistinctRows::of(std::span<const uint32_t> batch) {
  for (const uint32_t row : distinct)
    slotOfNumber[numberOfRow[row]] = kNoNumber;
  distinct.clear();
  tally.clear();
  for (const uint32_t row : batch) {
    if (numberOfRow[row] == kNoNumber)
      numberOfRow[row] = numbering.numberOf(row);
    uint32_t &slot = slotOfNumber[numberOfRow[row]];
    if (slot == kNoNumber) {
      slot = distinct.size();
      distinct.push_back(row);
      tally.push_back(0);
    }
    ++tally[slot];
  }
  return distinct;
}

RepeatSurvey::RepeatSurvey(const Split &split, int64_t batch, int64_t flops)
    : rowBytes(static_cast<int64_t>(bytesOfRow(*split.rows))), rowFlops(flops / batch) {
  if (std::ranges::any_of(split.rows->feeds(),
                          [](const Feed *feed) { return feed->array->reader != nullptr; })) {
    verdict = Verdict::RowsAreOnDisk;
    return;
  }
  if (rowFlops < kMinFlopsPerRow + kMinFlopsPerByte * rowBytes) {
    verdict = Verdict::RowsAreCheap;
    return;
  }
  RowInterner numbering(*split.rows, split.size());
  std::vector<uint32_t> places(split.size());
  std::ranges::transform(split.members, places.begin(),
                         [&](uint32_t row) { return numbering.numberOf(row); });
  distinctRows = std::ssize(numbering.firstRows());
  const auto batches = [&](int64_t rows) { return (rows + batch - 1) / batch; };
  // At least a tenth of the batches must be saved, since gathering the results has a cost too.
  if (10 * batches(distinctRows) > 9 * batches(split.size()))
    verdict = Verdict::FewRepeats;
  else
    repeats = {{split.rows, numbering.firstRows()}, std::move(places)};
}

std::optional<Repeats> findRepeats(const Split &split, const schema::EntryT &entry, int64_t batch,
                                   schema::Dedup dedup) {
  if (dedup == schema::Dedup::Nowhere || !entry.treats_rows_alike || split.size() <= batch)
    return std::nullopt;
  return RepeatSurvey(split, batch, entry.flops).repeats;
}

} // namespace voltaic::rt
