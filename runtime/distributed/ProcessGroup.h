// Rank 0 runs the training loop, and alone touches the run's folder. It tells the other ranks which
// rows to work on, so they need no loop of their own, and cannot fall out of step with it.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/distributed/ShardedStep.h"
#include "runtime/distributed/World.h"

namespace voltaic::rt {

/// On rank 0 this is the feeder. Its queues shard each training batch among the ranks, and deal
/// whole evaluation batches out to them.
class ProcessGroup final : public Feeder {
public:
  /// All ranks construct one together, which throws unless they have the same artifact and data.
  /// The arguments must outlive it.
  ProcessGroup(World &world, Device &device, const Data &data);
  /// On rank 0, this tells the other ranks to leave.
  ~ProcessGroup() override;

  int ranks() const override { return world.mpi->size; }
  /// The other ranks call this, and carry out rank 0's commands until it tells them to leave.
  void serve();
  /// Rank 0 calls this when it has changed its state other than by a step.
  void noteNewState() { othersHaveState = false; }

  /// The time spent exchanging the results of shards, which includes waiting for slower ranks.
  std::chrono::duration<double> exchangeTime{};

private:
  enum class Command : uint32_t { Leave, TakeState, Run };
  struct Header {
    Command command;
    uint32_t entry = 0;
    /// The size of the message that follows a `Run`.
    uint64_t bytes = 0;
  };
  class Queue;

  std::unique_ptr<BatchQueue> makeQueue(Call &call, BatchQueue::Receiver receiver) override;
  /// Rank 0 sends the header, and every rank gets it as the result.
  Header broadcast(Header header);
  void broadcastState();
  void lead(Call &call, std::span<const PendingBatch> batches);
  void follow(Call &call);
  /// For an evaluation, this leaves each batch's outputs in `replies`.
  void run(Call &call, std::span<const PendingBatch> batches);

  World &world;
  /// A message names rows by their index in this list, which is the same on every rank.
  std::vector<const Rows *> sources;
  std::map<const Call *, ShardedStep> steps;
  std::vector<std::byte> message, replies;
  bool othersHaveState = false;
  /// Whether the other ranks are in the middle of a command, and so cannot be told to leave.
  bool isMidway = false;
};

} // namespace voltaic::rt
