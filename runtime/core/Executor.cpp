#include "runtime/core/Executor.h"

#include "runtime/core/Processor.h"

namespace voltaic::rt {
namespace {

using Ports = std::vector<std::unique_ptr<schema::PortT>>;

/// Workers' scratch areas share no page, so prefetching in one never pulls lines from another.
constexpr size_t kPage = 4096;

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

Call::Call(const Artifact &artifact, std::string_view entryName)
    : index(artifact.findEntry(entryName)), description(artifact.manifest().entries[index].get()) {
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
  if (entry().inputs[*port]->type == schema::ElementType::F32)
    input<float>(*port)[0] = static_cast<float>(value);
  else
    input<int32_t>(*port)[0] = static_cast<int32_t>(static_cast<int64_t>(value));
}

void Call::setKey(Key key) {
  set(schema::Role::Key0, key[0]);
  set(schema::Role::Key1, key[1]);
}

double Call::number(size_t port, size_t element) const {
  if (entry().outputs[port]->type == schema::ElementType::F32)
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

Executor::Executor(Artifact artifact, ThreadPool &pool)
    : loaded(std::move(artifact)), pool(pool),
      scratchStride((loaded.variant().scratch_bytes + kPage - 1) / kPage * kPage) {
  requireMemory(loaded.manifest(), loaded.variant());
  state = Buffer(loaded.variant().state_bytes);
  arena = Buffer(loaded.variant().arena_bytes);
  scratch = Buffer(scratchStride * pool.size());
}

void Executor::run(Call &call) { invoke(call.index, call.inputs.data(), call.outputs.data()); }

void Executor::importState(const schema::StateTensorT &tensor, const void *values) {
  invoke(tensor.import_entry, &values, nullptr);
}

void Executor::exportState(const schema::StateTensorT &tensor, void *values) {
  invoke(tensor.export_entry, nullptr, &values);
}

void Executor::invoke(uint32_t entry, const void *const *inputs, void *const *outputs) {
  // The caller computes tiles too, and any library that it has used may have changed its mode.
  resetFloatingPointMode();
  const voltaic_call_v1_t call{state.data(), arena.data(), inputs, outputs, launch, this};
  loaded.code(entry)(&call);
}

void Executor::launch(void *self, uint32_t site, voltaic_kernel_t kernel, void *const *arguments,
                      int64_t tiles) {
  Executor &executor = *static_cast<Executor *>(self);
  const ThreadPool::Job job{kernel, arguments, executor.scratch.data(), executor.scratchStride};
  if (!executor.observer) {
    executor.pool.run(job, tiles);
    return;
  }
  const auto start = std::chrono::steady_clock::now();
  executor.pool.run(job, tiles);
  executor.observer(site, tiles, std::chrono::steady_clock::now() - start);
}

} // namespace voltaic::rt
