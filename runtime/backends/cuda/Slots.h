// How a call is packed into a request for the GPU, and how its outputs come back.
#pragma once

#include "runtime/backends/cuda/FeedLayout.h"
#include "runtime/backends/cuda/GpuFeeder.h"

namespace voltaic::rt::cuda {

/// A request holds the row numbers, a `Source` for each input port, and then the values that are
/// not on the GPU: the scalars, and the rows of data that did not fit. A reply holds the output
/// ports one after another.
class Slots {
public:
  /// Throws if some of the data does not fit the entry's ports.
  Slots(const Call &call, const Spaces &spaces, const GpuFeeder &data);

  size_t requestBytes() const { return requestSize; }
  size_t replyBytes() const { return replySize; }
  /// There is one piece for each block of the feed kernel, and of the collect kernel.
  std::vector<feed::Piece> inputPieces() const;
  std::vector<feed::Piece> outputPieces() const;

  /// Fills all of `request` except its `nextSlot`. It will be uploaded to `destination`.
  void write(std::byte *request, Address destination, const Call &call, const Rows &rows,
             Members members) const;

private:
  /// How one `Rows` supplies an Input or Target port.
  struct Supply {
    const Feed *feed = nullptr;
    /// The bytes that the port takes for one row.
    size_t rowBytes = 0;
    /// The source has no address if the rows are not resident, and travel in the request.
    feed::Source source{};
  };
  struct Input {
    Region port;
    /// The elements in a row. A port that takes no batch counts as one row.
    size_t rowWidth = 0;
    size_t sourceOffset = 0, valuesOffset = 0;
    /// There are no supplies for a port that takes no batch.
    std::map<const Rows *, Supply> supplies;
  };

  static Supply supplyOf(const Feed &feed, schema::DType type, std::optional<Address> copy);

  const GpuFeeder &data;
  size_t capacity;
  std::vector<Input> inputs;
  std::vector<Region> outputs;
  size_t requestSize = 0, replySize = 0;
};

} // namespace voltaic::rt::cuda
