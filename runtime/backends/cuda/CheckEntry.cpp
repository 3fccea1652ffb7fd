#include "runtime/abi/KnownAnswers.h"
#include "runtime/backends/cuda/Dependencies.h"
#include "runtime/backends/cuda/KnownAnswerCheck.h"
#include "runtime/backends/cuda/Sequence.h"

#include <fmt/ranges.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

namespace voltaic::rt::cuda {
namespace {

/// Memory is filled with this first, so that a kernel which writes nothing cannot pass.
constexpr uint32_t kUnwritten = 0x5a5a5a5a;

/// Names the kernels on which `result` depends, for a message.
std::string kernelsBehind(Region result, const std::vector<Launch> &launches) {
  std::vector<Region> needed{result};
  std::vector<std::string> names;
  for (auto launch = launches.rbegin(); launch != launches.rend(); ++launch) {
    const auto isNeeded = [&](const Access &access) {
      return access.writes && std::ranges::any_of(needed, [&](Region region) {
               return region.overlaps(access.region);
             });
    };
    if (std::ranges::none_of(launch->accesses, isNeeded))
      continue;
    for (const Access &access : launch->accesses)
      needed.push_back(access.region);
    if (std::ranges::count(names, launch->command->kernel) == 0)
      names.insert(names.begin(), launch->command->kernel);
  }
  return fmt::format("`{}`", fmt::join(names, "` or `"));
}

} // namespace

void checkEntry(const schema::KnownAnswersT &known, size_t entry, Module &module,
                Context &context) {
  const schema::ManifestT &program = *known.program;
  const schema::EntryT &ports = *program.entries[entry];
  const schema::TrialT &trial = *known.trials[entry];
  const uint64_t bytes = planBytes(program);
  const DeviceMemory memory = context.allocate(bytes, "the known-answer check");
  const Spaces spaces = placeSpaces(*program.gpu, ports, memory.get());

  std::vector<uint32_t> before(bytes / sizeof(uint32_t), kUnwritten);
  std::vector<uint32_t> after(before.size());
  const auto wordsAt = [&](std::vector<uint32_t> &image, Region region) {
    return std::span(image).subspan((region.begin - memory.get()) / sizeof(uint32_t),
                                    region.bytes / sizeof(uint32_t));
  };
  std::ranges::copy(program.gpu->constants, wordsAt(before, spaces.constants).begin());
  for (size_t port = 0; port < spaces.inputs.size(); ++port) {
    const std::span<uint32_t> words = wordsAt(before, spaces.inputs[port]);
    std::ranges::copy(schema::repeatPattern(trial.inputs[port]->words, words.size()),
                      words.begin());
  }

  const std::vector<Launch> launches = expand(*program.gpu->entries[entry], spaces, ports.name);
  try {
    // The launches run as a CUDA graph, as those of a training step do.
    Sequence sequence(launches, module);
    sequence.buildGraph(kMaxLanes);
    const Stream stream;
    stream.upload(memory.get(), before.data(), bytes);
    sequence.send(stream);
    stream.download(after.data(), memory.get(), bytes);
    stream.wait();
  } catch (const DeviceError &error) {
    fail<WrongAnswer>("in the kernel {}, {}", kernelsBehind({memory.get(), bytes}, launches),
                      error.what());
  }

  for (size_t port = 0; port < spaces.outputs.size(); ++port) {
    const std::span<uint32_t> words = wordsAt(after, spaces.outputs[port]);
    if (ports.outputs[port]->type == schema::DType::F32)
      schema::equateNans(words);
    if (XXH3_64bits(words.data(), words.size_bytes()) != trial.digests[port])
      fail<WrongAnswer>("the kernel {} does not give the CPU's bits for `{}` in `{}`",
                        kernelsBehind(spaces.outputs[port], launches), ports.outputs[port]->name,
                        ports.name);
  }
}

} // namespace voltaic::rt::cuda
