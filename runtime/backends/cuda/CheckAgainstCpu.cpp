#include "runtime/backends/cpu/CpuDevice.h"
#include "runtime/backends/cuda/GpuDevice.h"
#include "runtime/backends/cuda/KnownAnswerCheck.h"
#include "runtime/formats/Tensor.h"

#include <random>

namespace voltaic::rt::cuda {
namespace {

/// Every row is live, since the devices may differ in padding. Integers are 0 or 1, which every
/// embedding table either has or maps to zeros.
void makeUpInputs(Call &call) {
  std::minstd_rand random; // NOLINT(bugprone-random-generator-seed): the check should repeat.
  for (size_t port = 0; port < call.entry().inputs.size(); ++port) {
    if (call.entry().inputs[port]->type == schema::DType::F32)
      for (float &value : call.input<float>(port))
        value = static_cast<float>(1 + random() % 4093) / 4093;
    else
      for (uint32_t &value : call.input<uint32_t>(port))
        value = random() % 2;
  }
  const std::optional<size_t> batch = call.findInput(schema::Role::Input);
  const bool hasRows = batch && !call.entry().inputs[*batch]->shape.empty();
  call.set(schema::Role::LiveRows,
           hasRows ? static_cast<double>(call.entry().inputs[*batch]->shape.front()) : 1);
  call.set(schema::Role::FirstRow, 0);
  call.set(schema::Role::Step, 1);
  call.set(schema::Role::StepsPerEpoch, 10);
  call.set(schema::Role::TotalSteps, 100);
  call.set(schema::Role::LearningRate, 0.01);
}

class BothDevices {
public:
  explicit BothDevices(const Artifact &artifact)
      : artifact(artifact), gpu(artifact), cpu(artifact) {}

  void compare(uint32_t index) {
    if (const auto port = findDifferentOutput(index))
      blame(index, gpu.spacesOf(index).outputs[*port], "a result");
    for (const auto &tensor : artifact.manifest().state)
      if (findDifferentOutput(tensor->export_entry))
        blame(index, placeOf(*tensor), "`" + tensor->name + "`");
  }

private:
  std::optional<size_t> findDifferentOutput(uint32_t entry) {
    Call onCpu(artifact, entry);
    Call onGpu(artifact, entry);
    makeUpInputs(onCpu);
    cpu.run(onCpu);
    gpu.invoke(onCpu.entryIndex(), onCpu.inputData(), onGpu.outputData());
    for (size_t port = 0; port < onCpu.entry().outputs.size(); ++port) {
      for (Call *call : {&onCpu, &onGpu})
        canonicalizeNans(
            call->entry().outputs[port]->type,
            {static_cast<std::byte *>(call->outputData()[port]), call->output(port).size()});
      if (!std::ranges::equal(onCpu.output(port), onGpu.output(port)))
        return port;
    }
    return std::nullopt;
  }

  /// The state's layout is private, but the kernel that exports a tensor reads nothing else.
  Region placeOf(const schema::StateTensorT &tensor) const {
    for (const Launch &launch : gpu.launchesOf(tensor.export_entry))
      for (const Access &access : launch.accesses)
        if (!access.writes)
          return access.region;
    return {};
  }

  [[noreturn]] void blame(uint32_t entry, Region wrong, const std::string &what) const {
    std::string writer = "a kernel";
    for (const Launch &launch : gpu.launchesOf(entry))
      for (const auto &[region, writes] : launch.accesses)
        if (writes && region.overlaps(wrong))
          writer = fmt::format("the kernel `{}`, or one before it,", launch.command->kernel);
    fail<WrongAnswer>("{} does not give the CPU's bits for {} in `{}`", writer, what,
                      artifact.manifest().entries[entry]->name);
  }

  const Artifact &artifact;
  GpuDevice gpu;
  CpuDevice cpu;
};

} // namespace

void checkAgainstCpu(const Artifact &artifact) {
  try {
    requireMemory(artifact.manifest(), artifact.variant());
  } catch (const MemoryError &error) {
    fail<DeviceError>("{} carries no known answers, so the CPU has to give them, and there {}; "
                      "compile it again",
                      artifact.name(), error.what());
  }
  BothDevices devices(artifact);
  using enum EntryKind;
  for (const EntryKind kind : {InitWeights, InitOptimizer, Train, Evaluate, Infer, Predict})
    for (const EntryKey &key : {EntryKey{kind}.shard(), EntryKey{kind}})
      if (artifact.has(key))
        devices.compare(artifact.indexOf(key));
}

} // namespace voltaic::rt::cuda
