#pragma once

#include "runtime/backends/cuda/FeedLayout.h"
#include "runtime/backends/cuda/ResidentData.h"
#include "runtime/data/Batches.h"

namespace voltaic::rt::cuda {

/// How a call of one entry is written down for the GPU, and how its outputs come back.
///
/// A request holds the row numbers, a `Source` for each input port, and then the values of those
/// that are not on the GPU: the scalars, and the rows of data that did not fit. A reply holds the
/// output ports one after another.
class Slots {
public:
  /// Throws if some of the data does not fit the entry's ports.
  Slots(const Call &call, const Spaces &spaces, const ResidentData &data);

  size_t requestBytes() const { return requestSize; }
  size_t replyBytes() const { return replySize; }
  /// One for each block of the two kernels.
  std::vector<feed::Piece> inputPieces() const;
  std::vector<feed::Piece> outputPieces() const;

  /// Fills `request`, which will be copied to `destination`, but for its `nextSlot`.
  void write(std::byte *request, Address destination, const Call &call, const Rows &rows,
             std::span<const uint32_t> members) const;
  void read(const std::byte *reply, Call &call) const;

private:
  /// Where a port with rows gets them from one `Rows`.
  struct Supply {
    const Feed *feed = nullptr;
    /// Of all that the port takes for a row.
    size_t rowBytes = 0;
    /// Without an address if the rows must travel in the request.
    feed::Source source{};
  };
  struct Input {
    Region port;
    /// In elements. A port without rows is one row.
    size_t rowWidth = 0;
    size_t sourceOffset = 0, valuesOffset = 0;
    /// Empty for a port without rows.
    std::map<const Rows *, Supply> supplies;
  };

  static Supply supplyOf(const Feed &feed, schema::DType type, std::optional<Address> copy);

  const ResidentData &data;
  size_t capacity;
  std::vector<Input> inputs;
  std::vector<Region> outputs;
  size_t requestSize = 0, replySize = 0;
};

} // namespace voltaic::rt::cuda
