// Rank 0 runs the training loop, and alone touches the run's folder. It tells the other ranks which
// rows to work on, so they need no loop of their own, and cannot fall out of step with it.
#pragma once

#include "runtime/data/BatchQueue.h"
#include "runtime/distributed/SharedStep.h"
#include "runtime/distributed/World.h"

#include <map>

namespace voltaic::rt {

class Team {
public:
  /// All ranks make one together, which throws unless they have the same artifact and data. The
  /// arguments must outlive it.
  Team(World &world, Executor &executor, const Data &data);
  Team(const Team &) = delete;
  /// On rank 0, dismisses the others.
  ~Team();

  /// On the other ranks: does as told until dismissed.
  void serve();

  /// On rank 0, as `Feeder::open`. The ranks share each batch of training, and take those of
  /// evaluation in turn.
  std::unique_ptr<BatchQueue> open(Call &call, BatchQueue::Receiver receiver);
  /// Rank 0 has changed its state other than by a step.
  void noteNewState() { othersHaveState = false; }

  int size() const { return world.mpi->size; }
  /// In the exchanges of steps, which includes waiting for slower ranks.
  std::chrono::duration<double> exchangeTime{};

private:
  enum class Order : uint32_t { Leave, TakeState, Run };
  struct Batch {
    const Rows *rows;
    std::vector<uint32_t> members;
  };
  class Queue;

  void tell(Order order, uint32_t entry = 0, Mpi::Words details = {});
  void passState();
  void lead(Call &call, std::span<const Batch> batches);
  void follow(Call &call, Mpi::Words details);
  /// Leaves each batch's outputs in `replies`, unless the ranks share the one batch.
  void run(Call &call, std::span<const Batch> batches);
  bool isShared(const Call &call) const;

  World &world;
  Executor &executor;
  /// The same list on every rank.
  std::vector<const Rows *> sources;
  std::map<const Call *, SharedStep> steps;
  std::vector<uint32_t> message, replies;
  bool othersHaveState = false;
  /// Whether the others wait for more than the next order.
  bool isMidway = false;
};

} // namespace voltaic::rt
