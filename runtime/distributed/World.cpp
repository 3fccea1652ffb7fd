#include "runtime/distributed/World.h"

#include "runtime/support/Environment.h"
#include "runtime/support/LazyLibrary.h"
#include "runtime/support/Processor.h"
#include "runtime/support/Text.h"

#include <sched.h>
#include <unistd.h>
#include <xxhash.h>

#include <climits>

namespace voltaic::rt {

std::unique_ptr<World> World::join(const Artifact &artifact) {
  const int64_t wanted = artifact.ranks();
  if (wanted == 1) {
    if (const int ranks = parseNumber<int>(environmentValue("OMPI_COMM_WORLD_SIZE")).value_or(1);
        ranks > 1)
      fail("{0} trains in one process, but `mpirun` has started {1}; use `voltaic compile --ranks "
           "{1}`, and train what it makes with `voltaic-rt`",
           artifact.name(), ranks);
    return nullptr;
  }
  static const LazyLibrary plugin(
      "libvoltaic-mpi.so",
      "training on several ranks needs Open MPI: run tools/setup, and build again");
  auto world = std::make_unique<World>(
      std::unique_ptr<Mpi>(plugin.find<decltype(voltaicOpenMpi)>("voltaicOpenMpi")()));
  if (const int started = world->mpi->size; started != wanted) {
    world->leavesCleanly = true;
    fail(
        "{0} is compiled for {1} ranks, but runs on {2}; start it with `mpirun -n {1}`, or compile "
        "it with `--ranks {2}`",
        artifact.name(), wanted, started);
  }
  return world;
}

World::~World() {
  if (leavesCleanly)
    mpi->leave();
}

std::vector<bool> World::compare(std::string_view fact, int other) const {
  std::vector<XXH128_hash_t> all(mpi->size);
  all[mpi->rank] = XXH3_128bits(fact.data(), fact.size());
  mpi->gatherAll(std::as_writable_bytes(std::span(all)));
  std::vector<bool> agrees(all.size());
  for (size_t rank = 0; rank < all.size(); ++rank)
    agrees[rank] = XXH128_isEqual(all[rank], all[other]) != 0;
  return agrees;
}

int World::defaultThreads() const {
  struct {
    std::array<char, HOST_NAME_MAX> host;
    cpu_set_t processors;
  } place{};
  gethostname(place.host.data(), place.host.size());
  sched_getaffinity(0, sizeof place.processors, &place.processors);
  const std::vector<bool> neighbours =
      compare({reinterpret_cast<const char *>(&place), sizeof place}, mpi->rank);
  return std::max<int>(defaultThreadCount() /
                           static_cast<int>(std::count(neighbours.begin(), neighbours.end(), true)),
                       1);
}

void World::requireSame(std::string_view fact, std::string_view subject,
                        std::string_view remedy) const {
  const std::vector<bool> agrees = compare(fact, 0);
  if (const auto odd = std::find(agrees.begin(), agrees.end(), false); odd != agrees.end())
    fail("ranks 0 and {} do not have the same {}; {}", odd - agrees.begin(), subject, remedy);
}

} // namespace voltaic::rt
