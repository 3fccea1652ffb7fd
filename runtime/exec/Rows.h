// Rows of data in host memory, and how a batch of them reaches an entry's ports.
#pragma once

#include "runtime/exec/Call.h"
#include "runtime/formats/Array.h"

namespace voltaic::rt {

/// The source of one port. Row `r` of the data is the `length` rows of `array` from `r + offset`.
struct Feed {
  Feed() = default;
  explicit Feed(Array values) : array(std::make_shared<Array>(std::move(values))) {}

  std::shared_ptr<const Array> array;
  int64_t length = 1;
  int64_t offset = 0;
};

/// All the rows of one source of data.
struct Rows {
  /// The file's name, or a phrase that stands for the data in messages.
  std::string origin;
  std::vector<Feed> inputs;
  /// The target has no array in inference.
  Feed target = {};
  /// For a table, the line on which each row begins.
  std::vector<int64_t> lines = {};

  struct Place {
    uint32_t bucket;
    uint32_t row;
  };
  /// Ragged rows have two inputs: their lengths, and all their tokens end to end. Batches come from
  /// these padded copies instead, of which there is one for each bucket, even if it is empty.
  std::vector<std::shared_ptr<const Rows>> buckets = {};
  /// Where each ragged row lies in `buckets`.
  std::vector<Place> places = {};
  /// If these rows are a bucket, the length that they are padded to. Otherwise it is 0.
  int64_t paddedLength = 0;

  std::span<const int32_t> lengths() const {
    return std::get<std::vector<int32_t>>(inputs.front().array->values);
  }
  int64_t count() const { return inputs.front().array->rows(); }
  /// The inputs and then the target, if there is one.
  std::vector<const Feed *> feeds() const;
  /// Names a row in a message, as in `t.csv:7` or `row 6 of x.npy`.
  std::string describeRow(int64_t row) const;
};

/// The indices of some of a `Rows`, such as those of one batch.
using Members = std::span<const uint32_t>;

/// A selection of rows, such as those for validation.
struct Split {
  std::shared_ptr<const Rows> rows;
  /// The indices of the selected rows. With windows, these are the first rows of adjacent windows.
  std::vector<uint32_t> members;
  /// With windows, the number of rows at which one may begin, counted from the first member.
  int64_t windowStarts = 0;

  int64_t size() const { return std::ssize(members); }
};

/// Selects every row, in order.
Split wholeOf(Rows rows);

/// The number of rows that a call takes at once.
int64_t batchCapacity(const Call &call);

[[noreturn]] void failDataMismatch(const schema::EntryT &entry);

/// Calls `visit` with each Input and Target port and its feed. Throws if their shapes disagree.
void forEachFeed(const schema::EntryT &entry, const Rows &rows,
                 const std::function<void(size_t port, const Feed &)> &visit);

/// Sets the Input, Target and LiveRows ports, and pads the batch with zeros. The call may be left
/// pointing into `rows`.
void bindBatch(Call &call, const Rows &rows, Members members);

/// Throws if a finished call met an index out of range. Given `rows`, it names the row at fault.
void checkIndices(const Call &call, const Rows *rows = nullptr, Members members = {});

} // namespace voltaic::rt
