#include "runtime/data/BatchQueue.h"

#include "runtime/backends/cuda/BatchRing.h"
#include "runtime/distributed/Team.h"

namespace voltaic::rt {
namespace {

/// The CPU has nothing to gain from a queue, so each call runs at once.
class ImmediateQueue final : public BatchQueue {
public:
  ImmediateQueue(Executor &executor, Call &call, Receiver receiver)
      : executor(executor), call(call), receiver(std::move(receiver)) {}

  void submit(const Rows &rows, std::span<const uint32_t> members) override {
    bindBatch(call, rows, members);
    executor.run(call);
    receiver(call, rows, members);
  }
  void finish() override {}

private:
  Executor &executor;
  Call &call;
  Receiver receiver;
};

} // namespace

Feeder::Feeder(Executor &executor, std::initializer_list<const Split *> splits, Team *team)
    : runner(executor), team(team) {
  if (!executor.gpu() || team)
    return;
  resident = std::make_unique<cuda::ResidentData>(*executor.gpu());
  for (const Split *split : splits) {
    if (split->size() == 0)
      continue;
    if (split->rows->buckets.empty())
      resident->add(split->rows);
    for (const auto &bucket : split->rows->buckets)
      if (bucket->count() != 0)
        resident->add(bucket);
  }
}

Feeder::~Feeder() = default;

std::unique_ptr<BatchQueue> Feeder::open(Call &call, BatchQueue::Receiver receiver) const {
  if (team)
    return team->open(call, std::move(receiver));
  requireOneProcess(runner.artifact(), call.entry());
  if (resident)
    return std::make_unique<cuda::BatchRing>(*runner.gpu(), *resident, call, std::move(receiver));
  return std::make_unique<ImmediateQueue>(runner, call, std::move(receiver));
}

bool Feeder::streams() const { return resident && !resident->holdsAll(); }

} // namespace voltaic::rt
