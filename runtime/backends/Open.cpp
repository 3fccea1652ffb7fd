#include "runtime/backends/Open.h"

#include "runtime/backends/cpu/CpuDevice.h"
#include "runtime/backends/cuda/GpuDevice.h"
#include "runtime/backends/cuda/KnownAnswerCheck.h"
#include "runtime/support/Processor.h"

namespace voltaic::rt {

std::unique_ptr<Device> openDevice(const Artifact &artifact, int threads, schema::Device wanted) {
  // Whatever the device, the host computes too: it converts data and adds up metrics.
  resetFloatingPointMode();
  std::string choice;
  if (wanted != schema::Device::Cpu) {
    try {
      cuda::checkKnownAnswers(artifact);
      auto gpu = std::make_unique<cuda::GpuDevice>(artifact);
      if (wanted == schema::Device::Auto)
        gpu->choice = "device auto chose " + gpu->info().name;
      return gpu;
    } catch (const DeviceError &error) {
      if (wanted == schema::Device::Cuda)
        fail<DeviceError>("cannot use the GPU: {}", error.what());
      choice = fmt::format("device auto chose the CPU, because {}", error.what());
    }
  }
  requireMemory(artifact.manifest(), artifact.variant());
  auto cpu = std::make_unique<CpuDevice>(artifact, threads);
  cpu->choice = std::move(choice);
  return cpu;
}

} // namespace voltaic::rt
