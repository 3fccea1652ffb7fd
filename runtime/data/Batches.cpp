#include "runtime/data/Batches.h"

#include "runtime/core/Error.h"

#include <algorithm>

#if defined(__x86_64__)
#define VOLTAIC_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VOLTAIC_VECTORIZED
#endif

namespace voltaic::rt {
namespace {

using Members = std::span<const uint32_t>;
using schema::Role;

constexpr size_t kCacheLine = 64;

/// A true division, which is what NumPy and PyTorch users get; multiplying by 1/255 is not.
VOLTAIC_VECTORIZED void convertRow(const uint8_t *__restrict from, size_t count,
                                   float *__restrict to) {
  for (size_t index = 0; index < count; ++index)
    to[index] = static_cast<float>(from[index]) / 255.0F;
}

template <typename T>
void convertRow(const T *from, size_t count, T *to) {
  std::copy_n(from, count, to);
}

/// The hardware cannot guess a shuffled row, but takes over after its first lines.
void prefetch(const void *row, size_t bytes) {
  for (size_t offset = 0; offset < std::min(bytes, 16 * kCacheLine); offset += kCacheLine)
    __builtin_prefetch(static_cast<const char *>(row) + offset);
}

bool consecutive(Members members) {
  return std::ranges::adjacent_find(
             members, [](uint32_t row, uint32_t next) { return next != row + 1; }) == members.end();
}

template <typename Element, typename Stored>
void bindPort(Call &call, size_t port, const std::vector<Stored> &stored, int64_t storedRows,
              Members members) {
  const schema::PortT &description = *call.entry().inputs[port];
  const std::span<Element> batch = call.input<Element>(port);
  const size_t width = stored.size() / storedRows;
  const size_t capacity = description.shape.empty() ? 0 : description.shape[0];
  if (batch.size() != capacity * width || members.size() > capacity ||
      (description.type == schema::ElementType::F32) != std::is_same_v<Element, float>)
    fail("the data does not fit the artifact's `{}` entry", call.entry().name);

  if (std::is_same_v<Element, Stored> && members.size() == capacity && consecutive(members)) {
    call.borrow(port, &stored[members[0] * width]);
    return;
  }
  constexpr size_t kRowsAhead = 2;
  for (size_t row = 0; row < members.size(); ++row) {
    if (row + kRowsAhead < members.size())
      prefetch(&stored[members[row + kRowsAhead] * width], width * sizeof(Stored));
    convertRow(&stored[members[row] * width], width, &batch[row * width]);
  }
  std::ranges::fill(batch.subspan(members.size() * width), Element{0});
}

} // namespace

void shuffle(std::span<uint32_t> items, Key key) {
  for (size_t count = items.size(); count > 1; --count) {
    // Scaling 64 bits leaves a bias below 2^-32.
    const Key words = split(key, count - 1);
    const __uint128_t bits = uint64_t{words[0]} << 32 | words[1];
    std::swap(items[count - 1], items[static_cast<size_t>(bits * count >> 64)]);
  }
}

BatchOrder::BatchOrder(const Split &split, int64_t rowsPerStep, bool shuffled, int64_t seed)
    : split(split), rowsPerStep(rowsPerStep), shuffled(shuffled),
      key(streamKey(seed, Stream::Order)) {}

std::span<const uint32_t> BatchOrder::rowsOf(int64_t step) {
  if (shuffled && epoch != step / stepsPerEpoch()) {
    epoch = step / stepsPerEpoch();
    order = split.members;
    shuffle(order, rt::split(key, epoch));
  }
  const int64_t first = step % stepsPerEpoch() * rowsPerStep;
  return Members(shuffled ? order : split.members)
      .subspan(first, std::min(rowsPerStep, split.size() - first));
}

int64_t batchCapacity(const Call &call) {
  for (const auto &port : call.entry().inputs)
    if ((port->role == Role::Input || port->role == Role::Target) && !port->shape.empty())
      return port->shape[0];
  fail("the artifact's `{}` entry takes no rows", call.entry().name);
}

void bindBatch(Call &call, const Rows &rows, Members members) {
  if (const auto port = call.findInput(Role::Input)) {
    if (!rows.tokens.empty())
      bindPort<int32_t>(call, *port, rows.tokens, rows.count, members);
    else if (rows.pixels.empty())
      bindPort<float>(call, *port, rows.inputs, rows.count, members);
    else
      bindPort<float>(call, *port, rows.pixels, rows.count, members);
  }
  if (const auto port = call.findInput(Role::Target)) {
    if (rows.labels.empty())
      bindPort<float>(call, *port, rows.values, rows.count, members);
    else
      bindPort<int32_t>(call, *port, rows.labels, rows.count, members);
  }
  call.set(Role::LiveRows, static_cast<double>(members.size()));
}

} // namespace voltaic::rt
