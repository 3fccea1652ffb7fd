// The buffers for calling one entry of an artifact.
#pragma once

#include "runtime/exec/Artifact.h"
#include "runtime/support/Buffer.h"
#include "runtime/support/Threefry.h"

#include <optional>

namespace voltaic::rt {

using Ports = std::vector<std::unique_ptr<schema::PortT>>;

/// The indices of the ports that have that role.
std::vector<size_t> portsWith(const Ports &ports, schema::Role role);

/// An entry with a zeroed host buffer for each port. Ports are numbered as in the manifest.
class Call {
public:
  Call(const Artifact &artifact, const EntryKey &key) : Call(artifact, artifact.indexOf(key)) {}
  Call(const Artifact &artifact, EntryKind kind) : Call(artifact, EntryKey{kind}) {}
  Call(const Artifact &artifact, uint32_t index);

  const schema::EntryT &entry() const { return *description; }
  uint32_t entryIndex() const { return index; }
  /// These find the first port with that role and, if one is given, that name.
  std::optional<size_t> findInput(schema::Role role, std::string_view name = {}) const;
  std::optional<size_t> findOutput(schema::Role role, std::string_view name = {}) const;

  /// Returns the port's own buffer to be filled, and undoes any `borrow`.
  template <typename T = std::byte>
  std::span<T> input(size_t port) {
    inputs[port] = inputBuffers[port].data();
    return inputBuffers[port].as<T>();
  }
  /// Makes the port read the caller's memory in place.
  void borrow(size_t port, const void *data) { inputs[port] = data; }

  /// Sets the scalar input with that role, converted to its type, if the entry has one.
  void set(schema::Role role, double value);
  void setKey(Key key);

  template <typename T = std::byte>
  std::span<const T> output(size_t port) const {
    return outputBuffers[port].as<T>();
  }
  /// Reads one element of an output, whatever its type.
  double number(size_t port, size_t element = 0) const;

  // A device or a queue runs the call through these.
  const void *const *inputData() const { return inputs.data(); }
  void *const *outputData() { return outputs.data(); }
  /// Overwrites all outputs from `packed`, where they lie end to end.
  void unpackOutputs(const std::byte *packed);

private:
  uint32_t index;
  const schema::EntryT *description;
  std::vector<Buffer> inputBuffers, outputBuffers;
  std::vector<const void *> inputs;
  std::vector<void *> outputs;
};

/// The total size of those ports.
uint64_t portBytes(const Ports &ports);

} // namespace voltaic::rt
