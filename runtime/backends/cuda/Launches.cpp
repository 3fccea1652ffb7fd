#include "runtime/backends/cuda/Launches.h"

#include "runtime/support/Shape.h"

#include <algorithm>

namespace voltaic::rt::cuda {
namespace {

using Commands = std::vector<std::unique_ptr<schema::GpuCommandT>>;

/// Counts in floating point, so that nested loops cannot overflow the count.
double countLaunches(const Commands &commands) {
  double count = 0;
  for (const auto &command : commands)
    count += command->kernel.empty()
                 ? static_cast<double>(command->iterations) * countLaunches(command->body)
                 : 1;
  return count;
}

class Expander {
public:
  Expander(const Spaces &spaces, std::string_view name) : spaces(spaces), name(name) {}

  void add(const Commands &commands) {
    for (const auto &command : commands) {
      if (!command->kernel.empty()) {
        addLaunch(*command);
        continue;
      }
      for (iterations.push_back(0); iterations.back() < command->iterations; ++iterations.back())
        add(command->body);
      iterations.pop_back();
    }
  }

  std::vector<Launch> launches;

private:
  void addLaunch(const schema::GpuCommandT &command) {
    // The driver refuses an empty grid.
    if (command.blocks == 0)
      return;
    Launch &launch = launches.emplace_back();
    launch.command = &command;
    for (const auto &argument : command.arguments) {
      const std::optional<Region> region = locate(*argument);
      if (!region)
        fail<DeviceError>(
            "the GPU code of `{}` is damaged: argument {} of `{}` lies outside its space", name,
            launch.arguments.size(), command.kernel);
      launch.arguments.push_back(region->begin);
      launch.accesses.push_back({*region, argument->writes});
    }
  }

  std::optional<Region> locate(const schema::GpuArgumentT &argument) const {
    const Region *space = spaceOf(argument);
    if (!space || argument.strides.size() > iterations.size())
      return std::nullopt;
    int64_t offset = argument.offset;
    for (size_t depth = 0; depth < argument.strides.size(); ++depth)
      offset += iterations[depth] * argument.strides[depth];
    if (offset < 0 || argument.bytes < 0 || static_cast<uint64_t>(offset) > space->bytes)
      return std::nullopt;
    // `bytes` is an upper bound, which on a loop's last iterations may pass the end.
    return Region{space->begin + offset, std::min<uint64_t>(argument.bytes, space->bytes - offset)};
  }

  const Region *spaceOf(const schema::GpuArgumentT &argument) const {
    const auto port = [&](const std::vector<Region> &ports) {
      return argument.port < ports.size() ? &ports[argument.port] : nullptr;
    };
    switch (argument.space) {
    case schema::GpuSpace::State:
      return &spaces.state;
    case schema::GpuSpace::Arena:
      return &spaces.arena;
    case schema::GpuSpace::Constants:
      return &spaces.constants;
    case schema::GpuSpace::Input:
      return port(spaces.inputs);
    case schema::GpuSpace::Output:
      return port(spaces.outputs);
    }
    return nullptr;
  }

  const Spaces &spaces;
  std::string_view name;
  /// The current iteration of each enclosing loop, outermost first.
  std::vector<int64_t> iterations;
};

} // namespace

Spaces placeSpaces(const schema::GpuCodeT &code, const schema::EntryT &entry, Address base) {
  const auto place = [&](uint64_t bytes) {
    return Region{std::exchange(base, base + aligned(bytes)), bytes};
  };
  Spaces spaces;
  spaces.state = place(code.state_bytes);
  spaces.arena = place(code.arena_bytes);
  spaces.constants = place(std::span(code.constants).size_bytes());
  for (const auto &port : entry.inputs)
    spaces.inputs.push_back(place(byteSize(port->type, port->shape)));
  for (const auto &port : entry.outputs)
    spaces.outputs.push_back(place(byteSize(port->type, port->shape)));
  return spaces;
}

uint64_t planBytes(const schema::ManifestT &manifest) {
  uint64_t bytes = 0;
  for (const auto &entry : manifest.entries) {
    const Spaces spaces = placeSpaces(*manifest.gpu, *entry, 0);
    bytes = std::max<uint64_t>(bytes, spaces.constants.end());
    for (const auto *ports : {&spaces.inputs, &spaces.outputs})
      if (!ports->empty())
        bytes = std::max<uint64_t>(bytes, ports->back().end());
  }
  return aligned(bytes);
}

std::vector<Launch> expand(const schema::GpuEntryT &entry, const Spaces &spaces,
                           std::string_view name) {
  if (const double count = countLaunches(entry.commands); count > kMaxLaunches)
    fail<DeviceError>(
        "one call of `{}` would launch {:.0f} GPU kernels, but the limit is {}; shorten "
        "its `scan`",
        name, count, kMaxLaunches);
  Expander expander(spaces, name);
  expander.add(entry.commands);
  return std::move(expander.launches);
}

} // namespace voltaic::rt::cuda
