#include "runtime/backends/cuda/Slots.h"

#include <cstring>
#include <numeric>

namespace voltaic::rt::cuda {
namespace {

using feed::Conversion;

/// The feed kernels move elements of this size. A narrower `DType` needs a `Conversion` of its own.
constexpr size_t kElementBytes = sizeof(uint32_t);
static_assert(std::ranges::all_of(schema::kDTypeTraits,
                                  [](auto type) { return type.bytes == kElementBytes; }));

/// Aligns an offset well enough for every field of a request.
size_t padded(size_t bytes) { return roundUp(bytes, 16); }

/// Chooses the conversion that `bindBatch` would make on the host.
Conversion conversionOf(const Array &array, schema::DType type) {
  const bool toFloats = type == schema::DType::F32;
  if (std::holds_alternative<std::vector<uint8_t>>(array.values)) {
    if (!toFloats)
      return Conversion::BytesToIntegers;
    return array.isPixels ? Conversion::PixelsToFloats : Conversion::BytesToFloats;
  }
  const bool fromIntegers = std::holds_alternative<std::vector<int32_t>>(array.values);
  return fromIntegers && toFloats ? Conversion::IntegersToFloats : Conversion::KeepWords;
}

bool isOtherBucket(const Rows &rows, const Call &call) {
  return rows.paddedLength != 0 &&
         call.entry().inputs[*call.findInput(schema::Role::Input)]->shape.back() !=
             rows.paddedLength;
}

/// Cuts a port into pieces. A small one gets a thread for each element, as latency is all its time.
void cut(Region port, size_t slotOffset, size_t rowWidth, std::vector<feed::Piece> &pieces) {
  constexpr size_t kMinElements = 256;
  constexpr size_t kMaxPieces = 1024;
  const size_t elements = port.bytes / kElementBytes;
  if (elements > INT32_MAX)
    fail<DeviceError>("a batch of {} is too large for the GPU; lower `batch`",
                      showBytes(port.bytes));
  const size_t length = (elements / (kMinElements * kMaxPieces) + 1) * kMinElements;
  for (size_t begin = 0; begin < elements; begin += length)
    pieces.push_back({port.begin, slotOffset, static_cast<uint32_t>(begin),
                      static_cast<uint32_t>(std::min(begin + length, elements)),
                      static_cast<uint32_t>(rowWidth)});
}

} // namespace

Slots::Supply Slots::supplyOf(const Feed &feed, schema::DType type, std::optional<Address> copy) {
  const Array &array = *feed.array;
  const size_t strideBytes = array.rowWidth() * array.elementBytes();
  const size_t skipped = feed.offset * strideBytes;
  const int64_t rowStride = array.rowWidth() * (copy ? 1 : feed.length);
  return {
      &feed,
      strideBytes * feed.length,
      {copy ? *copy + skipped : 0, static_cast<uint32_t>(rowStride), conversionOf(array, type)}};
}

Slots::Slots(const Call &call, const Spaces &spaces, const GpuFeeder &data)
    : data(data), capacity(batchCapacity(call)), inputs(spaces.inputs.size()),
      outputs(spaces.outputs) {
  for (const auto &rows : data.sources()) {
    if (isOtherBucket(*rows, call))
      continue;
    forEachFeed(call.entry(), *rows, [&](size_t port, const Feed &feed) {
      inputs[port].supplies[rows.get()] = supplyOf(
          feed, call.entry().inputs[port]->type,
          data.isResident(*rows) ? std::optional(data.addressOf(*feed.array)) : std::nullopt);
    });
  }

  requestSize = padded(sizeof(feed::Request) + capacity * sizeof(uint32_t));
  for (size_t port = 0; port < inputs.size(); ++port) {
    Input &input = inputs[port];
    input.port = spaces.inputs[port];
    input.rowWidth = input.port.bytes / kElementBytes / (input.supplies.empty() ? 1 : capacity);
    size_t carried = input.supplies.empty() ? input.port.bytes : 0;
    for (const auto &[rows, supply] : input.supplies)
      if (!data.isResident(*rows))
        carried = std::max(carried, capacity * supply.rowBytes);
    input.sourceOffset = requestSize;
    input.valuesOffset = input.sourceOffset + sizeof(feed::Source);
    requestSize = padded(input.valuesOffset + carried);
  }
  for (const Region &output : outputs)
    replySize += output.bytes;
}

std::vector<feed::Piece> Slots::inputPieces() const {
  std::vector<feed::Piece> pieces;
  for (const Input &input : inputs)
    cut(input.port, input.sourceOffset, input.rowWidth, pieces);
  return pieces;
}

std::vector<feed::Piece> Slots::outputPieces() const {
  std::vector<feed::Piece> pieces;
  size_t offset = 0;
  for (const Region &output : outputs) {
    cut(output, offset, 0, pieces);
    offset += output.bytes;
  }
  return pieces;
}

void Slots::write(std::byte *request, Address destination, const Call &call, const Rows &rows,
                  Members members) const {
  if (members.size() > capacity)
    failDataMismatch(call.entry());
  const bool isResident = data.isResident(rows);
  reinterpret_cast<feed::Request *>(request)->liveRows = members.size();
  auto *numbers = reinterpret_cast<uint32_t *>(request + sizeof(feed::Request));
  if (isResident)
    std::ranges::copy(members, numbers);
  else
    std::iota(numbers, numbers + members.size(), 0);

  for (size_t port = 0; port < inputs.size(); ++port) {
    const Input &input = inputs[port];
    std::byte *values = request + input.valuesOffset;
    feed::Source source{destination + input.valuesOffset, 0, Conversion::KeepWords};
    if (input.supplies.empty()) {
      std::memcpy(values, call.inputData()[port], input.port.bytes);
    } else if (const Supply &supply = input.supplies.at(&rows); isResident) {
      source = supply.source;
    } else {
      source = {source.values, supply.source.rowStride, supply.source.conversion};
      const Feed &feed = *supply.feed;
      const int64_t stride = feed.array->rowWidth();
      for (size_t row = 0; row < members.size(); ++row)
        feed.array->copy((members[row] + feed.offset) * stride, feed.length * stride,
                         values + row * supply.rowBytes);
    }
    std::memcpy(request + input.sourceOffset, &source, sizeof source);
  }
}

} // namespace voltaic::rt::cuda
