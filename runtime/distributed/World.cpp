#include "runtime/distributed/World.h"

#include "runtime/support/LazyLibrary.h"
#include "runtime/support/Processor.h"
#include "runtime/support/Text.h"

#include <sched.h>
#include <unistd.h>
#include <xxhash.h>

#include <bit>
#include <climits>

namespace voltaic::rt {

int64_t ranksOf(const Artifact &artifact) {
  const schema::ProgramT *program = artifact.manifest().program.get();
  return program ? program->ranks : 1;
}

void requireOneProcess(const Artifact &artifact, const schema::EntryT &entry) {
  if (entry.rows_in_share > 0)
    fail("{0} takes its steps only under `mpirun -n {1} voltaic-rt train`; for this, compile it "
         "without `--ranks`",
         artifact.name(), ranksOf(artifact));
}

std::unique_ptr<World> World::join(const Artifact &artifact) {
  const int64_t wanted = ranksOf(artifact);
  if (wanted == 1) {
    const char *started = std::getenv("OMPI_COMM_WORLD_SIZE");
    if (const int ranks = started ? parseNumber<int>(started).value_or(1) : 1; ranks > 1)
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
    world->partsInOrder = true;
    fail(
        "{0} is compiled for {1} ranks, but runs on {2}; start it with `mpirun -n {1}`, or compile "
        "it with `--ranks {2}`",
        artifact.name(), wanted, started);
  }
  return world;
}

World::~World() {
  if (partsInOrder)
    mpi->leave();
}

std::vector<bool> World::compare(std::string_view fact, int other) const {
  using Digest = std::array<uint32_t, sizeof(XXH128_hash_t) / sizeof(uint32_t)>;
  std::vector<Digest> all(mpi->size);
  all[mpi->rank] = std::bit_cast<Digest>(XXH3_128bits(fact.data(), fact.size()));
  mpi->gatherAll({all.front().data(), all.size() * all.front().size()});
  std::vector<bool> agrees;
  agrees.reserve(all.size());
  for (const Digest &digest : all)
    agrees.push_back(digest == all[other]);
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
