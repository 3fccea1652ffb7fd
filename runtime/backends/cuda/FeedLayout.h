// What the kernels of compiler/target/cuda/device/Feed.cuh read. Artifacts hold those kernels, so a
// change here is a change of VOLTAIC_ABI_VERSION.
#pragma once

#include "runtime/backends/cuda/Driver.h"

#include <cstdint>

namespace voltaic::rt::cuda::feed {

constexpr const char *kFeedKernel = "voltaic_feed";
constexpr const char *kCollectKernel = "voltaic_collect";

/// Slot `s` is a request at `requests + s * requestBytes`, and likewise a reply.
struct Ring {
  Address requests;
  Address replies;
  uint64_t requestBytes;
  uint64_t replyBytes;
  uint32_t upcomingSlot = 0;
  uint32_t runningSlot = 0;
};

/// The start of a request. A uint32_t row number follows for each live row.
struct Request {
  uint32_t liveRows;
  /// Where the call after this one finds its request.
  uint32_t nextSlot;
};

enum class Conversion : uint32_t {
  KeepWords,
  IntegersToFloats,
  BytesToIntegers,
  BytesToFloats,
  PixelsToFloats,
};

/// Where one input port's values are. Row number `r` begins `r * rowStride` elements in.
struct Source {
  Address values;
  uint32_t rowStride;
  Conversion conversion;
};

/// The elements [begin, end) of one port, which one block moves.
struct Piece {
  Address port;
  /// The offset of an input's `Source` in the request, or of an output's values in the reply.
  uint64_t slotOffset;
  uint32_t begin;
  uint32_t end;
  uint32_t rowWidth;
};

} // namespace voltaic::rt::cuda::feed
