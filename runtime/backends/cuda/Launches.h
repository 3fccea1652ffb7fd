// Turns an entry's commands into plain launches on real addresses, without calling the driver.
#pragma once

#include "runtime/backends/cuda/Driver.h"
#include "schema/manifest_generated.h"

#include <vector>

namespace voltaic::rt::cuda {

struct Region {
  Address begin = 0;
  uint64_t bytes = 0;

  Address end() const { return begin + bytes; }
  bool overlaps(Region other) const { return begin < other.end() && other.begin < end(); }
};

/// The addresses of an entry's state, arena, constants and ports.
struct Spaces {
  Region state, arena, constants;
  std::vector<Region> inputs, outputs;
};

/// Places the spaces in one allocation at `base`. All entries share the memory for ports, since a
/// call uploads all its inputs and downloads all its outputs.
Spaces placeSpaces(const schema::GpuCodeT &code, const schema::EntryT &entry, Address base);
/// The size of that allocation, which is enough for every entry of the manifest.
uint64_t planBytes(const schema::ManifestT &manifest);

/// Rounds up to where the next space or port may start.
constexpr uint64_t aligned(uint64_t bytes) { return (bytes + 255) / 256 * 256; }

struct Access {
  Region region;
  bool writes = false;
};

struct Launch {
  const schema::GpuCommandT *command = nullptr;
  std::vector<Address> arguments;
  std::vector<Access> accesses;
};

/// Launches are limited because each takes a few hundred bytes of host memory.
constexpr int64_t kMaxLaunches = 1'000'000;

/// Unrolls the loops. Throws if that gives more than `kMaxLaunches`, or if an argument reaches out
/// of its space. `name` stands for the entry in messages.
std::vector<Launch> expand(const schema::GpuEntryT &entry, const Spaces &spaces,
                           std::string_view name);

} // namespace voltaic::rt::cuda
