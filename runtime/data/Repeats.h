// Finds the rows that are equal, byte for byte, in every input and in the target.
#pragma once

#include "runtime/data/Data.h"

#include <optional>

namespace voltaic::rt {

/// Numbers rows by their content, from 0 in the order in which contents first appear.
class RowNumbering {
public:
  /// `rows` must outlive it. It may be asked about `mostRows` different ones.
  RowNumbering(const Rows &rows, size_t mostRows);

  uint32_t numberOf(uint32_t row);
  /// The first row that had each number.
  const std::vector<uint32_t> &firstRows() const { return firsts; }

private:
  /// What one feed adds to a row, in elements.
  struct Piece {
    const Feed *feed;
    int64_t stride;
  };
  void read(uint32_t row, std::vector<std::byte> &bytes) const;

  std::vector<Piece> pieces;
  std::vector<std::byte> asked, candidate;
  /// Open addressing, at most half full.
  std::vector<uint32_t> table;
  std::vector<uint32_t> firsts;
  std::vector<uint64_t> hashes;
};

/// For `dedup true`: reduces batch after batch to its distinct rows.
class DistinctRows {
public:
  /// `rows` must outlive it.
  explicit DistinctRows(const Rows &rows);

  /// The first of each kind, in the batch's order. Valid until the next call, as is `counts`.
  std::span<const uint32_t> of(std::span<const uint32_t> batch);
  /// How often each of those is in the batch.
  std::span<const uint32_t> counts() const { return tally; }

private:
  RowNumbering numbering;
  /// Each row is read only once in a run.
  std::vector<uint32_t> numberOfRow;
  std::vector<uint32_t> slotOfNumber;
  std::vector<uint32_t> distinct, tally;
};

/// A split's members, each kind once.
struct Repeats {
  Split distinct;
  /// For each of the split's members, the place of its like among those.
  std::vector<uint32_t> places;
};

/// Whether it pays to run a split's distinct rows only, and the sizes that decide it.
struct RepeatSurvey {
  enum class Verdict { Pays, RowsAreOnDisk, RowsAreCheap, FewRepeats };

  /// `flops` are those of one call on `batch` rows.
  RepeatSurvey(const Split &split, int64_t batch, int64_t flops);

  Verdict verdict = Verdict::Pays;
  int64_t rowBytes = 0;
  int64_t rowFlops = 0;
  /// 0 if they were not counted.
  int64_t distinctRows = 0;
  /// Present if it pays.
  std::optional<Repeats> repeats;
};

/// What an entry that takes `batch` rows may run in place of `split`, with the same bits. Nothing
/// if it may not, or if that would not pay.
std::optional<Repeats> findRepeats(const Split &split, const schema::EntryT &entry, int64_t batch,
                                   schema::Dedup dedup);

} // namespace voltaic::rt
