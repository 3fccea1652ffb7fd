// The MPI world: this process's place among those that `mpirun` has started.
#pragma once

#include "runtime/distributed/mpi/Plugin.h"
#include "runtime/exec/Artifact.h"

namespace voltaic::rt {

class World {
public:
  /// Returns null for an artifact of one rank. Throws unless `mpirun` started as many as it needs.
  static std::unique_ptr<World> join(const Artifact &artifact);
  explicit World(std::unique_ptr<Mpi> mpi) : mpi(std::move(mpi)) {}
  World(const World &) = delete;
  ~World();

  bool leads() const { return mpi->rank == 0; }

  // All ranks must call each of these together.

  /// Divides this rank's physical cores among the ranks that run on the same ones.
  int defaultThreads() const;
  /// Throws on all ranks unless they agree on `fact`. `subject` and `remedy` go into the message.
  void requireSame(std::string_view fact, std::string_view subject, std::string_view remedy) const;

  const std::unique_ptr<Mpi> mpi;
  /// Whether the other ranks are about to leave too. If not, this process's exit aborts them.
  bool leavesCleanly = false;

private:
  /// For each rank, whether it has the same `fact` as rank `other`.
  std::vector<bool> compare(std::string_view fact, int other) const;
};

} // namespace voltaic::rt
