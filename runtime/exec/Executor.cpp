#include "runtime/exec/Executor.h"

#include "runtime/backends/cpu/CpuBackend.h"
#include "runtime/backends/cuda/GpuBackend.h"
#include "runtime/backends/cuda/Trust.h"

namespace voltaic::rt {
namespace {

using Ports = std::vector<std::unique_ptr<schema::PortT>>;

std::optional<size_t> findPort(const Ports &ports, schema::Role role, std::string_view name) {
  for (size_t index = 0; index < ports.size(); ++index)
    if (ports[index]->role == role && (name.empty() || ports[index]->name == name))
      return index;
  return std::nullopt;
}

template <typename Pointer>
void allocate(const Ports &ports, std::vector<Buffer> &buffers, std::vector<Pointer> &pointers) {
  for (const auto &port : ports)
    pointers.push_back(buffers.emplace_back(elementCount(port->shape) * sizeof(float)).data());
}

} // namespace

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

void requireMemory(const schema::ManifestT &manifest, const schema::VariantT &variant) {
  uint64_t largest = 0;
  for (const auto &entry : manifest.entries) {
    uint64_t bytes = 0;
    for (const Ports *ports : {&entry->inputs, &entry->outputs})
      for (const auto &port : *ports)
        bytes += elementCount(port->shape) * sizeof(float);
    largest = std::max(largest, bytes);
  }
  requireMemory(variant.state_bytes + variant.arena_bytes + largest,
                manifest.program ? "`" + manifest.program->model + "`" : "the model");
}

Executor::Executor(Artifact artifact, ThreadPool &pool, schema::Device device)
    : loaded(std::move(artifact)) {
  if (device != schema::Device::Cpu) {
    try {
      cuda::requireTrust(loaded);
      auto opened = std::make_unique<cuda::GpuBackend>(loaded);
      onGpu = opened.get();
      backend = std::move(opened);
      if (device == schema::Device::Auto)
        choice = fmt::format("device auto chose {}", deviceName());
      return;
    } catch (const cuda::GpuError &error) {
      if (device == schema::Device::Cuda)
        fail<cuda::GpuError>("cannot use the GPU: {}", error.what());
      choice = fmt::format("device auto chose the CPU, because {}", error.what());
    }
  }
  requireMemory(loaded.manifest(), loaded.variant());
  backend = std::make_unique<CpuBackend>(loaded, pool);
}

std::string Executor::deviceName() const { return onGpu ? onGpu->context().gpu().name : "CPU"; }

void Executor::run(Call &call) {
  backend->invoke(call.entryIndex(), call.inputData(), call.outputData());
}

std::byte *Executor::hostState() const {
  return onGpu ? nullptr : static_cast<CpuBackend &>(*backend).hostState();
}

void Executor::releaseHostMemory() {
  if (!onGpu)
    backend.reset();
}

void Executor::importState(const schema::StateTensorT &tensor, const void *values) {
  backend->invoke(tensor.import_entry, &values, nullptr);
}

void Executor::exportState(const schema::StateTensorT &tensor, void *values) {
  backend->invoke(tensor.export_entry, nullptr, &values);
}

} // namespace voltaic::rt
