// One training step on all ranks: each computes its shard, and all make the same update.
#pragma once

#include "runtime/distributed/mpi/Plugin.h"
#include "runtime/exec/Device.h"

namespace voltaic::rt {

class ShardedStep {
public:
  /// `update` must outlive it.
  ShardedStep(const Artifact &artifact, Call &update, const Mpi &mpi);

  /// Runs this rank's shard. `update` must have every input that a single process would give it.
  void runShard(Device &device);
  /// Gives `update` the rest of its inputs. All ranks must call it together.
  void exchange(Mpi &mpi);

private:
  /// The chains of one sum, and where its total lies among `totals`.
  struct Total {
    size_t port;
    size_t chains;
    size_t begin;
    size_t size;
  };

  void addChains(size_t begin, size_t end);

  Call &update;
  Call shard;
  /// Pairs of a port of the shard, and one of the update.
  std::vector<std::pair<size_t, size_t>> inputs, rows;
  std::vector<Total> sums;
  Buffer totals;
};

} // namespace voltaic::rt
