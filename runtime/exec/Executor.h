#pragma once

#include "runtime/exec/Artifact.h"
#include "runtime/exec/Backend.h"
#include "runtime/exec/ThreadPool.h"
#include "runtime/support/Buffer.h"
#include "runtime/support/Threefry.h"

#include <functional>
#include <optional>

namespace voltaic::rt {

namespace cuda {
class GpuBackend;
}

/// An entry with a zeroed buffer for each port. Ports are numbered as in the manifest.
class Call {
public:
  Call(const Artifact &artifact, const EntryKey &key) : Call(artifact, artifact.indexOf(key)) {}
  Call(const Artifact &artifact, EntryKind kind) : Call(artifact, EntryKey{kind}) {}
  Call(const Artifact &artifact, uint32_t index);

  const schema::EntryT &entry() const { return *description; }
  uint32_t entryIndex() const { return index; }
  /// The first port with that role and, if one is given, that name.
  std::optional<size_t> findInput(schema::Role role, std::string_view name = {}) const;
  std::optional<size_t> findOutput(schema::Role role, std::string_view name = {}) const;

  /// The port's own buffer, to be filled. Undoes `borrow`. T is four bytes wide.
  template <typename T>
  std::span<T> input(size_t port) {
    inputs[port] = inputBuffers[port].data();
    return {inputBuffers[port].data<T>(), inputBuffers[port].size() / sizeof(T)};
  }
  /// Makes the port read the caller's memory in place.
  void borrow(size_t port, const void *data) { inputs[port] = data; }

  /// Sets the scalar input with that role, converted to its type, if the entry has one.
  void set(schema::Role role, double value);
  void setKey(Key key);

  template <typename T>
  std::span<const T> output(size_t port) const {
    return {outputBuffers[port].data<T>(), outputBuffers[port].size() / sizeof(T)};
  }
  /// One element of an output of any type.
  double number(size_t port, size_t element = 0) const;

  /// Where each port's values are, for whatever runs the call.
  const void *const *inputData() const { return inputs.data(); }
  void *const *outputData() { return outputs.data(); }

private:
  uint32_t index;
  const schema::EntryT *description;
  std::vector<Buffer> inputBuffers, outputBuffers;
  std::vector<const void *> inputs;
  std::vector<void *> outputs;
};

/// Throws if the state, the temporaries and the largest entry's ports do not fit this machine.
void requireMemory(const schema::ManifestT &manifest, const schema::VariantT &variant);

/// One instance of an artifact on one device, with its state, which starts as zeros. Only the
/// thread that made it may use it.
class Executor {
public:
  /// `Cuda` throws if the GPU cannot run the artifact, where `Auto` takes the CPU instead.
  Executor(Artifact artifact, ThreadPool &pool, schema::Device device = schema::Device::Cpu);

  const Artifact &artifact() const { return loaded; }
  /// Null on the CPU.
  cuda::GpuBackend *gpu() const { return onGpu; }
  /// The card's name, or `CPU`.
  std::string deviceName() const;
  /// For `Auto`: a line that tells the user what it chose and, if the CPU, why. Else empty.
  const std::string &deviceChoice() const { return choice; }

  /// Returns once the outputs are in `call`.
  void run(Call &call);

  /// Copy a tensor of `manifest().state` from or to a dense row-major buffer.
  void importState(const schema::StateTensorT &tensor, const void *values);
  void exportState(const schema::StateTensorT &tensor, void *values);

  /// The state, laid out as `variant().state_layouts` says. Null on a GPU.
  std::byte *hostState() const;
  /// Frees the state and the arena if they are on the host. Nothing may run afterwards.
  void releaseHostMemory();

  /// An empty observer turns timing off. While there is one, a GPU runs one kernel at a time.
  void observe(Observer observer) { backend->observer = std::move(observer); }
  /// Holds at least those that an observer has been told of.
  const std::vector<LaunchSite> &sites() const { return backend->sites; }

private:
  Artifact loaded;
  std::unique_ptr<Backend> backend;
  cuda::GpuBackend *onGpu = nullptr;
  std::string choice;
};

} // namespace voltaic::rt
