// This process among those that `mpirun` has started.
#pragma once

#include "runtime/distributed/mpi/Plugin.h"
#include "runtime/exec/Artifact.h"

namespace voltaic::rt {

/// How many processes the artifact trains on.
int64_t ranksOf(const Artifact &artifact);

/// Throws if the entry is half of a step, which only `voltaic-rt train` can make whole.
void requireOneProcess(const Artifact &artifact, const schema::EntryT &entry);

class World {
public:
  /// Null for an artifact that trains alone. Throws unless there are as many ranks as it wants.
  static std::unique_ptr<World> join(const Artifact &artifact);
  explicit World(std::unique_ptr<Mpi> mpi) : mpi(std::move(mpi)) {}
  World(const World &) = delete;
  ~World();

  bool leads() const { return mpi->rank == 0; }

  // All ranks must call each of these together.

  /// The physical cores that this rank may use, shared with the ranks that have the same.
  int defaultThreads() const;
  /// Throws on all ranks unless they have one `fact`. `subject` and `remedy` word the error.
  void requireSame(std::string_view fact, std::string_view subject, std::string_view remedy) const;

  const std::unique_ptr<Mpi> mpi;
  /// Whether the others are about to leave too. If not, the end of this process ends them.
  bool partsInOrder = false;

private:
  /// For each rank, whether it has the same `fact` as rank `other`.
  std::vector<bool> compare(std::string_view fact, int other) const;
};

} // namespace voltaic::rt
