// The first and the last kernel of a queued call. They move its inputs from a ring of requests to
// its ports, and its outputs to a ring of replies, so that one unchanging graph serves every step.
// runtime/backends/cuda/FeedLayout.h describes the same structures for the host, field by field.

struct voltaic_ring {
  const unsigned char *requests;
  unsigned char *replies;
  unsigned long long request_bytes;
  unsigned long long reply_bytes;
  // Each of the two kernels reads one of these and writes the other, so its blocks do not race.
  unsigned upcoming_slot;
  unsigned running_slot;
};

// Followed by the row numbers.
struct voltaic_request {
  unsigned live_rows;
  unsigned next_slot;
};

enum voltaic_conversion {
  voltaic_keep_words,
  voltaic_integers_to_floats,
  voltaic_bytes_to_integers,
  voltaic_bytes_to_floats,
  voltaic_pixels_to_floats
};

struct voltaic_source {
  const void *values;
  unsigned row_stride;
  unsigned conversion;
};

// The elements of one port that one block moves.
struct voltaic_piece {
  unsigned *port;
  unsigned long long slot_offset;
  unsigned begin;
  unsigned end;
  unsigned row_width;
};

extern "C" __global__ void voltaic_feed(voltaic_ring *ring, const voltaic_piece *pieces) {
  const voltaic_piece piece = pieces[blockIdx.x];
  const unsigned slot = ring->upcoming_slot;
  const unsigned char *bytes = ring->requests + slot * ring->request_bytes;
  const voltaic_request *request = (const voltaic_request *)bytes;
  const unsigned *rows = (const unsigned *)(request + 1);
  const unsigned live_rows = request->live_rows;
  const voltaic_source source = *(const voltaic_source *)(bytes + piece.slot_offset);

  for (unsigned index = piece.begin + threadIdx.x; index < piece.end; index += blockDim.x) {
    const unsigned row = index / piece.row_width;
    unsigned word = 0;
    if (row < live_rows) {
      const unsigned long long place =
          (unsigned long long)rows[row] * source.row_stride + (index - row * piece.row_width);
      word = source.conversion <= voltaic_integers_to_floats
                 ? ((const unsigned *)source.values)[place]
                 : ((const unsigned char *)source.values)[place];
    }
    if (source.conversion == voltaic_pixels_to_floats)
      word = __float_as_uint(__fdiv_rn(__int2float_rn((int)word), 255.0f));
    else if (source.conversion == voltaic_integers_to_floats ||
             source.conversion == voltaic_bytes_to_floats)
      word = __float_as_uint(__int2float_rn((int)word));
    piece.port[index] = word;
  }
  if (blockIdx.x == 0 && threadIdx.x == 0)
    ring->running_slot = slot;
}

extern "C" __global__ void voltaic_collect(voltaic_ring *ring, const voltaic_piece *pieces) {
  const voltaic_piece piece = pieces[blockIdx.x];
  const unsigned slot = ring->running_slot;
  unsigned *reply = (unsigned *)(ring->replies + slot * ring->reply_bytes + piece.slot_offset);
  for (unsigned index = piece.begin + threadIdx.x; index < piece.end; index += blockDim.x)
    reply[index] = piece.port[index];
  if (blockIdx.x == 0 && threadIdx.x == 0)
    ring->upcoming_slot =
        ((const voltaic_request *)(ring->requests + slot * ring->request_bytes))->next_slot;
}
