#pragma once

#include "runtime/backends/cuda/Launches.h"
#include "runtime/backends/cuda/Resources.h"

#include <functional>

namespace voltaic::rt::cuda {

/// Launches that are ready to be sent to the GPU, again and again.
class Sequence {
public:
  /// The driver keeps kilobytes for each node of a graph, on the host and on the card.
  static constexpr size_t kMostNodes = 50'000;

  Sequence(std::vector<Launch> launches, Module &module);

  /// From now on `send` is one call of the driver, and independent kernels may overlap. Does
  /// nothing if that gains nothing, or there are more than `kMostNodes` launches.
  void buildGraph(int lanes);
  void send(const Stream &stream);

  /// Runs the launches one at a time, and waits to tell how long each took.
  using Timed = std::function<void(const schema::GpuCommandT &, std::chrono::nanoseconds)>;
  void time(const Stream &stream, const Timed &take);

private:
  /// Valid until the next call.
  KernelNode describe(size_t index);
  void sendOne(size_t index, const Stream &stream);

  std::vector<Launch> launches;
  std::vector<FunctionHandle> functions;
  std::vector<void *> argumentPointers;
  Owned<ExecutableHandle, &Driver::cuGraphExecDestroy> executable;
  std::vector<Event> marks;
};

} // namespace voltaic::rt::cuda
