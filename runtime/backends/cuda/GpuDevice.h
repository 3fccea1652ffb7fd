// The back end that runs an artifact's PTX on an NVIDIA GPU.
#pragma once

#include "runtime/backends/cuda/Sequence.h"
#include "runtime/exec/Device.h"

namespace voltaic::rt::cuda {

/// Returns the machine's GPU, or throws a `DeviceError` that says why it cannot run the artifact.
Gpu requireGpuFor(const Artifact &artifact);

/// The state, arena, constants and ports lie in one allocation on the card.
class GpuDevice final : public Device {
public:
  /// Throws as `requireGpuFor` does. The known-answer check is left to `openDevice`.
  explicit GpuDevice(const Artifact &artifact);
  /// Any thread may destroy the device, and its members need the context to be current.
  ~GpuDevice() override { primary.makeCurrent(); } // NOLINT(bugprone-exception-escape)

  /// An entry becomes a CUDA graph at its second call, so one that runs once never pays for that.
  void invoke(uint32_t entry, const void *const *inputs, void *const *outputs) override;
  std::unique_ptr<Feeder> feed(const std::vector<const Split *> &splits) override;
  void copyStateTo(std::byte *hostCopy) override;
  void copyStateFrom(const std::byte *hostCopy) override;
  void attachThread() override { check(primary.makeCurrent(), "open"); }
  MemoryUse memoryUse() const override;
  double peakGflops() override { return primary.gpu().peakGflops(); }

  // The rest is for `BatchRing`, which moves an entry's ports itself and so need not wait.
  Context &context() { return primary; }
  /// All work that touches the state goes through this stream.
  const Stream &stream() const { return work; }
  Spaces spacesOf(uint32_t entry) const;
  std::vector<Launch> launchesOf(uint32_t entry) const;
  /// Builds a graph of the launches, whose commands must outlive it.
  Sequence prepare(std::vector<Launch> launches);
  /// Starts the sequence, and waits for it only if there is an observer.
  void send(Sequence &sequence);

private:
  uint32_t siteOf(const schema::GpuCommandT &command);

  int lanes;
  Context primary;
  Module module;
  DeviceMemory memory;
  std::map<uint32_t, Sequence> sequences;
  std::map<const schema::GpuCommandT *, uint32_t> siteNumbers;
  /// The stream is declared last, so that its work ends before the other members are released.
  Stream work;
};

} // namespace voltaic::rt::cuda
