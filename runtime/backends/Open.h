// Chooses a back end. This is the only place that knows them all.
#pragma once

#include "runtime/exec/Device.h"

namespace voltaic::rt {

/// Loads the artifact onto a device. `threads` is for the CPU, and 0 means the physical cores.
/// `Cuda` throws a `DeviceError` if the GPU cannot run the artifact; `Auto` takes the CPU instead.
std::unique_ptr<Device> openDevice(const Artifact &artifact, int threads = 0,
                                   schema::Device wanted = schema::Device::Cpu);

} // namespace voltaic::rt
