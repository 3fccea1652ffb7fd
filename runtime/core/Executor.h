#pragma once

#include "runtime/core/Artifact.h"
#include "runtime/core/Buffer.h"
#include "runtime/core/ThreadPool.h"
#include "runtime/core/Threefry.h"

#include <functional>
#include <optional>

namespace voltaic::rt {

/// An entry with a zeroed buffer for each port. Ports are numbered as in the manifest.
class Call {
public:
  Call(const Artifact &artifact, std::string_view entryName);

  const schema::EntryT &entry() const { return *description; }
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

private:
  friend class Executor;
  uint32_t index;
  const schema::EntryT *description;
  std::vector<Buffer> inputBuffers, outputBuffers;
  std::vector<const void *> inputs;
  std::vector<void *> outputs;
};

/// Throws if the state, the temporaries and the largest entry's ports do not fit this machine.
void requireMemory(const schema::ManifestT &manifest, const schema::VariantT &variant);

/// One instance of an artifact: its state, which starts as zeros, its arena and its scratch.
class Executor {
public:
  /// Told of each launch as it ends. `site` indexes the variant's `launches`.
  using Observer = std::function<void(uint32_t site, int64_t tiles, std::chrono::nanoseconds)>;

  Executor(Artifact artifact, ThreadPool &pool);

  const Artifact &artifact() const { return loaded; }
  void run(Call &call);

  /// Copy a tensor of `manifest().state` from or to a dense row-major buffer.
  void importState(const schema::StateTensorT &tensor, const void *values);
  void exportState(const schema::StateTensorT &tensor, void *values);

  /// An empty observer turns timing off.
  void observe(Observer newObserver) { observer = std::move(newObserver); }

private:
  static void launch(void *self, uint32_t site, voltaic_kernel_t kernel, void *const *arguments,
                     int64_t tiles);
  void invoke(uint32_t entry, const void *const *inputs, void *const *outputs);

  Artifact loaded;
  ThreadPool &pool;
  size_t scratchStride;
  Buffer state, arena, scratch;
  Observer observer;
};

} // namespace voltaic::rt
