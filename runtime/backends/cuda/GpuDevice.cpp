#include "runtime/backends/cuda/GpuDevice.h"

#include "runtime/backends/cuda/Dependencies.h"
#include "runtime/backends/cuda/GpuFeeder.h"
#include "runtime/support/Environment.h"

namespace voltaic::rt::cuda {
namespace {

/// Four lanes let a layer's two gradients and the small kernels beside them overlap.
constexpr int kDefaultLanes = 4;

int chooseLanes() {
  const std::string text = environmentValue("VOLTAIC_GPU_LANES");
  if (text.empty())
    return kDefaultLanes;
  const int lanes = parseNumber<int>(text).value_or(0);
  if (lanes < 1 || lanes > kMaxLanes)
    fail<UsageError>("VOLTAIC_GPU_LANES must be from 1 to {}, not `{}`", kMaxLanes, text);
  return lanes;
}

} // namespace

Gpu requireGpuFor(const Artifact &artifact) {
  const schema::GpuCodeT *code = artifact.manifest().gpu.get();
  if (!code)
    fail<DeviceError>("{} has no GPU code; compile it with `--cuda`", artifact.name());
  if (code->entries.size() != artifact.manifest().entries.size())
    fail("{} has a damaged manifest; compile or copy it again", artifact.name());

  Gpu gpu = requireGpu();
  if (gpu.architecture < code->architecture)
    fail<DeviceError>("{} was compiled for sm_{}, but {} is sm_{}; compile it with `--cuda sm_{}`",
                      artifact.name(), code->architecture, gpu.name, gpu.architecture,
                      gpu.architecture);
  if (const auto needed = static_cast<int>(code->cuda_version); gpu.driverVersion < needed)
    fail<DeviceError>(
        "the PTX in {0} is of CUDA {1}, but the NVIDIA driver supports only up to {2}; "
        "update the driver, or compile with the NVRTC of CUDA {2} or earlier",
        artifact.name(), showCudaVersion(needed), showCudaVersion(gpu.driverVersion));
  return gpu;
}

GpuDevice::GpuDevice(const Artifact &artifact)
    : Device(artifact), lanes(chooseLanes()), primary(requireGpuFor(artifact)),
      module(artifact.manifest().gpu->ptx, primary.gpu()),
      memory(primary.allocate(planBytes(artifact.manifest()), modelName(artifact.manifest()))) {
  const schema::GpuCodeT &code = *artifact.manifest().gpu;
  const Gpu &gpu = primary.gpu();
  description = {"cuda",           gpu.name,         fmt::format("sm_{}", code.architecture),
                 code.state_bytes, code.arena_bytes,
                 /*threads=*/0,    gpu.architecture, showCudaVersion(gpu.driverVersion),
                 gpu.memoryBytes};
  const Spaces spaces = placeSpaces(code, {}, memory.get());
  work.zero(spaces.state.begin, spaces.state.bytes);
  work.upload(spaces.constants.begin, code.constants.data(), spaces.constants.bytes);
  work.wait();
}

std::unique_ptr<Feeder> GpuDevice::feed(const std::vector<const Split *> &splits) {
  return std::make_unique<GpuFeeder>(*this, splits);
}

void GpuDevice::copyStateTo(std::byte *hostCopy) {
  work.download(hostCopy, spacesOf(0).state.begin, info().stateBytes);
  work.wait();
}

void GpuDevice::copyStateFrom(const std::byte *hostCopy) {
  work.upload(spacesOf(0).state.begin, hostCopy, info().stateBytes);
  work.wait();
}

MemoryUse GpuDevice::memoryUse() const {
  const uint64_t total = info().memoryBytes;
  return {primary.allocatedBytes(), total - std::min(total, primary.freeBytes())};
}

Spaces GpuDevice::spacesOf(uint32_t entry) const {
  return placeSpaces(*artifact().manifest().gpu, *artifact().manifest().entries[entry],
                     memory.get());
}

std::vector<Launch> GpuDevice::launchesOf(uint32_t entry) const {
  const schema::ManifestT &manifest = artifact().manifest();
  return expand(*manifest.gpu->entries[entry], spacesOf(entry), manifest.entries[entry]->name);
}

Sequence GpuDevice::prepare(std::vector<Launch> launches) {
  Sequence sequence(std::move(launches), module);
  sequence.buildGraph(lanes);
  return sequence;
}

void GpuDevice::invoke(uint32_t entry, const void *const *inputs, void *const *outputs) {
  auto found = sequences.find(entry);
  if (found == sequences.end())
    found = sequences.try_emplace(entry, launchesOf(entry), module).first;
  else
    found->second.buildGraph(lanes);

  const Spaces spaces = spacesOf(entry);
  for (size_t port = 0; port < spaces.inputs.size(); ++port)
    work.upload(spaces.inputs[port].begin, inputs[port], spaces.inputs[port].bytes);
  send(found->second);
  for (size_t port = 0; port < spaces.outputs.size(); ++port)
    work.download(outputs[port], spaces.outputs[port].begin, spaces.outputs[port].bytes);
  work.wait();
}

void GpuDevice::send(Sequence &sequence) {
  if (!observer)
    return sequence.send(work);
  sequence.time(work, [&](const schema::GpuCommandT &command, std::chrono::nanoseconds time) {
    observer(siteOf(command), {command.blocks, time});
  });
}

uint32_t GpuDevice::siteOf(const schema::GpuCommandT &command) {
  const auto [found, isNew] = siteNumbers.try_emplace(&command, launchSites.size());
  if (isNew)
    launchSites.push_back(
        {command.kernel, command.file, command.line, command.flops, command.traffic});
  return found->second;
}

} // namespace voltaic::rt::cuda
