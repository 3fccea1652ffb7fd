#include "runtime/exec/Call.h"

#include <cstring>

namespace voltaic::rt {
namespace {

std::optional<size_t> findPort(const Ports &ports, schema::Role role, std::string_view name) {
  for (size_t index = 0; index < ports.size(); ++index)
    if (ports[index]->role == role && (name.empty() || ports[index]->name == name))
      return index;
  return std::nullopt;
}

template <typename Pointer>
void allocate(const Ports &ports, std::vector<Buffer> &buffers, std::vector<Pointer> &pointers) {
  for (const auto &port : ports)
    pointers.push_back(buffers.emplace_back(byteSize(port->type, port->shape)).data());
}

} // namespace

std::vector<size_t> portsWith(const Ports &ports, schema::Role role) {
  std::vector<size_t> found;
  for (size_t port = 0; port < ports.size(); ++port)
    if (ports[port]->role == role)
      found.push_back(port);
  return found;
}

uint64_t portBytes(const Ports &ports) {
  uint64_t bytes = 0;
  for (const auto &port : ports)
    bytes += byteSize(port->type, port->shape);
  return bytes;
}

Call::Call(const Artifact &artifact, uint32_t index)
    : index(index), description(artifact.manifest().entries[index].get()) {
  allocate(entry().inputs, inputBuffers, inputs);
  allocate(entry().outputs, outputBuffers, outputs);
}

std::optional<size_t> Call::findInput(schema::Role role, std::string_view name) const {
  return findPort(entry().inputs, role, name);
}

std::optional<size_t> Call::findOutput(schema::Role role, std::string_view name) const {
  return findPort(entry().outputs, role, name);
}

void Call::set(schema::Role role, double value) {
  const auto port = findInput(role);
  if (!port)
    return;
  if (entry().inputs[*port]->type == schema::DType::F32)
    input<float>(*port)[0] = static_cast<float>(value);
  else
    input<int32_t>(*port)[0] = static_cast<int32_t>(static_cast<int64_t>(value));
}

void Call::setKey(Key key) {
  set(schema::Role::Key0, key[0]);
  set(schema::Role::Key1, key[1]);
}

double Call::number(size_t port, size_t element) const {
  if (entry().outputs[port]->type == schema::DType::F32)
    return output<float>(port)[element];
  return output<int32_t>(port)[element];
}

void Call::unpackOutputs(const std::byte *packed) {
  for (const Buffer &output : outputBuffers) {
    std::memcpy(output.data(), packed, output.size());
    packed += output.size();
  }
}

} // namespace voltaic::rt
