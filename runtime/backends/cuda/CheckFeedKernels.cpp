#include "runtime/backends/cuda/FeedLayout.h"
#include "runtime/backends/cuda/KnownAnswerCheck.h"
#include "runtime/backends/cuda/Sequence.h"

#include <array>
#include <bit>

namespace voltaic::rt::cuda {
namespace {

/// A batch of three rows, of which two are live, goes in and out through the second of two slots.
/// There is a port for each conversion, and the live rows hold every value of a byte.
struct FeedTrial {
  static constexpr uint32_t kPorts = static_cast<uint32_t>(feed::Conversion::PixelsToFloats) + 1;
  static constexpr uint32_t kWidth = 128;
  static constexpr uint32_t kElements = 3 * kWidth;
  static constexpr uint32_t kSlot = 1;
  static constexpr uint32_t kNextSlot = 7;
  using Ports = std::array<std::array<uint32_t, kElements>, kPorts>;

  struct Request {
    feed::Request head{2, kNextSlot};
    std::array<uint32_t, 2> rows{2, 1};
    std::array<feed::Source, kPorts> sources{};
  };

  /// The pointers inside are made for a copy of this object at `base` on the GPU.
  explicit FeedTrial(Address base) {
    ring = {base + offsetof(FeedTrial, requests), base + offsetof(FeedTrial, replies),
            sizeof(Request), sizeof(Ports), kSlot};
    for (uint32_t index = 0; index < kElements; ++index) {
      words[index] = index * 2654435761U;
      bytes[index] = static_cast<uint8_t>(index);
    }
    for (uint32_t port = 0; port < kPorts; ++port) {
      const auto conversion = static_cast<feed::Conversion>(port);
      const bool takesWords = conversion <= feed::Conversion::IntegersToFloats;
      requests[kSlot].sources[port] = {
          base + (takesWords ? offsetof(FeedTrial, words) : offsetof(FeedTrial, bytes)), kWidth,
          conversion};
      const uint64_t offset = port * sizeof ports[0];
      const Address place = base + offsetof(FeedTrial, ports) + offset;
      inputs[port] = {place, offsetof(Request, sources) + port * sizeof(feed::Source), 0, kElements,
                      kWidth};
      outputs[port] = {place, offset, 0, kElements, 0};
      ports[port].fill(UINT32_MAX);
      replies[kSlot][port].fill(UINT32_MAX);
    }
  }

  Ports rightPorts() const {
    Ports right{};
    const auto bitsOf = [](float value) { return std::bit_cast<uint32_t>(value); };
    for (uint32_t index = 0; index < 2 * kWidth; ++index) {
      const uint32_t place = requests[kSlot].rows[index / kWidth] * kWidth + index % kWidth;
      const float byte = bytes[place];
      const std::array<uint32_t, kPorts> converted{
          words[place], bitsOf(static_cast<float>(static_cast<int32_t>(words[place]))),
          bytes[place], bitsOf(byte), bitsOf(byte / 255.0F)};
      for (uint32_t port = 0; port < kPorts; ++port)
        right[port][index] = converted[port];
    }
    return right;
  }

  feed::Ring ring{};
  std::array<feed::Piece, kPorts> inputs{}, outputs{};
  std::array<Request, 2> requests{};
  std::array<uint32_t, kElements> words{};
  std::array<uint8_t, kElements> bytes{};
  Ports ports{};
  std::array<Ports, 2> replies{};
};

} // namespace

void checkFeedKernels(Module &module, Context &context) {
  const DeviceMemory memory = context.allocate(sizeof(FeedTrial), "the known-answer check");
  FeedTrial trial(memory.get());
  const FeedTrial::Ports right = trial.rightPorts();

  const auto run = [&](const char *kernel, size_t pieces, auto isRight) {
    schema::GpuCommandT command;
    command.kernel = kernel;
    command.blocks = FeedTrial::kPorts;
    command.threads = 256;
    try {
      Sequence sequence({{&command, {memory.get(), memory.get() + pieces}, {}}}, module);
      const Stream stream;
      stream.upload(memory.get(), &trial, sizeof trial);
      sequence.send(stream);
      stream.download(&trial, memory.get(), sizeof trial);
      stream.wait();
    } catch (const DeviceError &error) {
      fail<WrongAnswer>("in the kernel `{}`, {}", kernel, error.what());
    }
    if (!isRight())
      fail<WrongAnswer>("the kernel `{}` does not give the CPU's bits", kernel);
  };
  run(feed::kFeedKernel, offsetof(FeedTrial, inputs),
      [&] { return trial.ports == right && trial.ring.runningSlot == FeedTrial::kSlot; });
  run(feed::kCollectKernel, offsetof(FeedTrial, outputs), [&] {
    return trial.replies[FeedTrial::kSlot] == right &&
           trial.ring.upcomingSlot == FeedTrial::kNextSlot;
  });
}

} // namespace voltaic::rt::cuda
