// What stands behind a `voltaic_model_t`.
#pragma once

#include "runtime/c/Signature.h"
#include "runtime/step/BatchEntry.h"
#include "runtime/step/TrainState.h"

#include <mutex>

namespace voltaic::api {

/// A loaded model. All its states share one device, and so one arena and one set of GPU graphs. The
/// device has the tensors of the state that was used last, and each other state has a host copy.
class Engine {
public:
  Engine(const rt::Artifact &artifact, int threads, schema::Device wanted);

  /// While the result lives, the calling thread alone uses the engine.
  std::unique_lock<std::mutex> lock();

  const rt::Artifact &artifact() const { return device->artifact(); }
  const schema::ProgramT &program() const { return *artifact().manifest().program; }

  /// Returns the device, loaded with the tensors of the state that owns `hostCopy`.
  rt::Device &activate(rt::Buffer &hostCopy);
  /// Gives the device's tensors, as they are, to a new state. Their previous owner gets a copy.
  rt::Device &handOver(rt::Buffer &hostCopy);
  void release(rt::Buffer &hostCopy);

  /// Throws if the model does not train.
  rt::StepCalls &requireTraining();
  /// Whether the model has a training step, and that has such a port.
  bool reads(schema::Role role) const { return steps && steps->reads(role); }

  /// Runs `infer` on the active state, or `predict`, which needs none.
  void infer(schema::EntryKind kind, const Batch &batch,
             const schema::PreprocessingT &preprocessing, int64_t seed,
             const voltaic_output_t *outputs, size_t count);

private:
  std::mutex mutex;
  std::unique_ptr<rt::Device> device;
  std::optional<rt::StepCalls> steps;
  rt::Buffer *active = nullptr;
  /// A host copy that is kept for reuse, so that a loop which copies at each step maps no new
  /// pages.
  rt::Buffer spare;

public:
  const Signature signature;
};

/// Throws if the entry cannot pad the split's last batch, and has no code for its size.
void requireCodeFor(rt::BatchEntry &entry, const rt::Split &split);

} // namespace voltaic::api
