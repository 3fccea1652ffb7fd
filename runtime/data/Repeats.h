// Finds the rows that are equal, byte for byte, in every input and in the target.
#pragma once

#include "runtime/data/Data.h"

#include <optional>

namespace voltaic::rt {

/// Numbers rows by their content, from 0 in the order in which contents first appear.
class RowInterner {
public:
  /// `rows` must outlive it. It may be asked about `maxRows` different ones.
  RowInterner(const Rows &rows, size_t maxRows);

  uint32_t numberOf(uint32_t row);
  /// The first row that had each number.
  const std::vector<uint32_t> &firstRows() const { return firsts; }

private:
  /// One feed of the rows, with the number of elements from one row to the next.
  struct Piece {
    const Feed *feed;
    int64_t stride;
  };
  void read(uint32_t row, std::vector<std::byte> &bytes) const;

  std::vector<Piece> pieces;
  std::vector<std::byte> asked, candidate;
  /// A hash table with open addressing, which is at most half full.
  std::vector<uint32_t> table;
  std::vector<uint32_t> firsts;
  std::vector<uint64_t> hashes;
};

/// Reduces batch after batch to its distinct rows, for `dedup true`.
class DistinctRows {
public:
  /// `rows` must outlive it.
  explicit DistinctRows(const Rows &rows);

  /// Returns the batch without repeats, in order. It and `counts` are valid until the next call.
  std::span<const uint32_t> of(std::span<const uint32_t> batch);
  /// How often each of the distinct rows occurs in the batch.
  std::span<const uint32_t> counts() const { return tally; }

private:
  RowInterner numbering;
  /// Caches the interner's answers, so that each row is read only once in a run.
  std::vector<uint32_t> numberOfRow;
  std::vector<uint32_t> slotOfNumber;
  std::vector<uint32_t> distinct, tally;
};

/// A split without its repeated rows, and the map back to the whole split.
struct Repeats {
  Split distinct;
  /// For each member of the whole split, the index in `distinct` of the row that equals it.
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
  /// The count stays 0 if the verdict was reached without counting.
  int64_t distinctRows = 0;
  /// The repeats are kept only if the verdict is `Pays`.
  std::optional<Repeats> repeats;
};

/// Returns the distinct rows that an entry can run in place of `split`, with the same bits. It
/// returns nothing if the entry does not allow that, or if it would not pay.
std::optional<Repeats> findRepeats(const Split &split, const schema::EntryT &entry, int64_t batch,
                                   schema::Dedup dedup);

} // namespace voltaic::rt
