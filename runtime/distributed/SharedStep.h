// One training step on all ranks: each computes its share, and all make the same update.
#pragma once

#include "runtime/distributed/mpi/Plugin.h"
#include "runtime/exec/Executor.h"

namespace voltaic::rt {

class SharedStep {
public:
  /// `update` must outlive it.
  SharedStep(const Artifact &artifact, Call &update, const Mpi &mpi);

  /// `update` has the whole batch, and every input that a single process would give it.
  void runShare(Executor &executor);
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
  Call share;
  /// Pairs of a port of the share, and one of the update.
  std::vector<std::pair<size_t, size_t>> inputs, rows;
  std::vector<Total> sums;
  Buffer totals;
};

} // namespace voltaic::rt
