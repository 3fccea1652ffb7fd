// From an entry's commands to plain launches on real addresses. Nothing here calls the driver.
#pragma once

#include "runtime/backends/cuda/Driver.h"
#include "schema/manifest_generated.h"

#include <vector>

namespace voltaic::rt::cuda {

struct Region {
  Address begin = 0;
  uint64_t bytes = 0;

  Address end() const { return begin + bytes; }
};

/// Where an entry's spaces lie.
struct Spaces {
  Region state, arena, constants;
  std::vector<Region> inputs, outputs;
};

/// Places them in one block from `base` on. The entries share the room for ports, since a call
/// brings all its inputs and takes all its outputs away.
Spaces placeSpaces(const schema::GpuCodeT &code, const schema::EntryT &entry, Address base);
/// The size of that block, for all of a manifest's entries.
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

/// Each launch costs the host a few hundred bytes.
constexpr int64_t kMostLaunches = 1'000'000;

/// Unrolls the loops. Throws if that gives more than `kMostLaunches`, or if an argument reaches out
/// of its space. `name` stands for the entry in messages.
std::vector<Launch> expand(const schema::GpuEntryT &entry, const Spaces &spaces,
                           std::string_view name);

} // namespace voltaic::rt::cuda
