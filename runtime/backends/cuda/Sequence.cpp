#include "runtime/backends/cuda/Sequence.h"

#include "runtime/backends/cuda/Dependencies.h"

namespace voltaic::rt::cuda {

Sequence::Sequence(std::vector<Launch> given, Module &module) : launches(std::move(given)) {
  for (const Launch &launch : launches) {
    functions.push_back(module.function(launch.command->kernel, launch.command->shared_bytes));
    argumentPointers.resize(std::max(argumentPointers.size(), launch.arguments.size()));
  }
}

KernelNode Sequence::describe(size_t index) {
  Launch &launch = launches[index];
  for (size_t argument = 0; argument < launch.arguments.size(); ++argument)
    argumentPointers[argument] = &launch.arguments[argument];
  return {.function = functions[index],
          .blocks = {launch.command->blocks, 1, 1},
          .threads = {launch.command->threads, 1, 1},
          .sharedBytes = launch.command->shared_bytes,
          .arguments = argumentPointers.data()};
}

void Sequence::buildGraph(int lanes) {
  constexpr std::string_view kAction = "build a graph of kernels";
  if (executable.get() || launches.size() <= 1 || launches.size() > kMaxNodes)
    return;
  // The executable graph is a copy, so it outlives the graph that is built here.
  Owned<GraphHandle, &Driver::cuGraphDestroy> graph;
  check(driver().cuGraphCreate(graph.receiver(), 0), kAction);
  std::vector<NodeHandle> nodes;
  for (const std::vector<uint32_t> &edges : findDependencies(launches, lanes)) {
    std::vector<NodeHandle> after;
    for (const uint32_t edge : edges)
      after.push_back(nodes[edge]);
    const KernelNode kernel = describe(nodes.size());
    check(driver().cuGraphAddKernelNode(&nodes.emplace_back(), graph.get(), after.data(),
                                        after.size(), &kernel),
          kAction);
  }
  check(driver().cuGraphInstantiateWithFlags(executable.receiver(), graph.get(), 0), kAction);
}

void Sequence::sendOne(size_t index, const Stream &stream) {
  const KernelNode kernel = describe(index);
  const Result result =
      driver().cuLaunchKernel(kernel.function, kernel.blocks[0], 1, 1, kernel.threads[0], 1, 1,
                              kernel.sharedBytes, stream.get(), kernel.arguments, nullptr);
  if (result != Result::Success)
    check(result, fmt::format("launch `{}`", launches[index].command->kernel));
}

void Sequence::send(const Stream &stream) {
  if (executable.get())
    return check(driver().cuGraphLaunch(executable.get(), stream.get()), "launch its kernels");
  for (size_t index = 0; index < launches.size(); ++index)
    sendOne(index, stream);
}

void Sequence::time(const Stream &stream, const Timed &take) {
  constexpr size_t kLaunchesPerWait = 512;
  while (marks.size() <= std::min(launches.size(), kLaunchesPerWait))
    marks.emplace_back(Event::Use::Timing);
  for (size_t first = 0; first < launches.size(); first += kLaunchesPerWait) {
    const size_t count = std::min(kLaunchesPerWait, launches.size() - first);
    stream.record(marks[0]);
    for (size_t index = 0; index < count; ++index) {
      sendOne(first + index, stream);
      stream.record(marks[index + 1]);
    }
    stream.wait();
    for (size_t index = 0; index < count; ++index)
      take(*launches[first + index].command, marks[index + 1].since(marks[index]));
  }
}

} // namespace voltaic::rt::cuda
