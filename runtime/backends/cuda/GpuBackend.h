#pragma once

#include "runtime/backends/cuda/Sequence.h"
#include "runtime/exec/Artifact.h"
#include "runtime/exec/Backend.h"

namespace voltaic::rt::cuda {

/// The machine's GPU. Throws a `GpuError` that says why, unless it can run the artifact's PTX.
Gpu requireGpuFor(const Artifact &artifact);

/// Runs an artifact's PTX on the GPU, with its state, arena, constants and ports in one allocation.
class GpuBackend final : public Backend {
public:
  /// Throws a `GpuError` that says why, if this machine cannot. It does not ask whether the card
  /// computes rightly: `Executor` sees to that first.
  explicit GpuBackend(const Artifact &artifact);

  /// An entry becomes a graph at its second call, so one that runs once never pays for that.
  void invoke(uint32_t entry, const void *const *inputs, void *const *outputs) override;

  // For those who move an entry's ports themselves, and so need not wait for it.

  Context &context() { return session; }
  /// All that touches the state goes through this one.
  const Stream &stream() const { return work; }
  Spaces spacesOf(uint32_t entry) const;
  std::vector<Launch> launchesOf(uint32_t entry) const;
  /// As a graph. The launches' commands must outlive it.
  Sequence prepare(std::vector<Launch> launches);
  /// Does not wait, unless there is an observer.
  void send(Sequence &sequence);

private:
  uint32_t siteOf(const schema::GpuCommandT &command);

  Artifact artifact;
  int lanes;
  Context session;
  Module module;
  DeviceMemory memory;
  std::map<uint32_t, Sequence> sequences;
  std::map<const schema::GpuCommandT *, uint32_t> siteNumbers;
  /// Last, so that its work has ended before the rest is released.
  Stream work;
};

} // namespace voltaic::rt::cuda
