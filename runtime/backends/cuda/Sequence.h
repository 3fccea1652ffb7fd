// A list of launches that is ready to be sent to the GPU many times.
#pragma once

#include "runtime/backends/cuda/Launches.h"
#include "runtime/backends/cuda/Resources.h"

#include <functional>

namespace voltaic::rt::cuda {

class Sequence {
public:
  /// Graphs are limited because the driver keeps kilobytes for each node, on host and card.
  static constexpr size_t kMaxNodes = 50'000;

  Sequence(std::vector<Launch> launches, Module &module);

  /// Makes `send` one call of the driver, in which independent kernels may overlap. It does nothing
  /// for a single launch, or for more than `kMaxNodes`.
  void buildGraph(int lanes);
  void send(const Stream &stream);

  /// Runs the launches one at a time, and waits to tell how long each took.
  using Timed = std::function<void(const schema::GpuCommandT &, std::chrono::nanoseconds)>;
  void time(const Stream &stream, const Timed &take);

private:
  /// The result's argument pointers are valid until the next call.
  KernelNode describe(size_t index);
  void sendOne(size_t index, const Stream &stream);

  std::vector<Launch> launches;
  std::vector<FunctionHandle> functions;
  std::vector<void *> argumentPointers;
  Owned<ExecutableHandle, &Driver::cuGraphExecDestroy> executable;
  std::vector<Event> marks;
};

} // namespace voltaic::rt::cuda
