#include "runtime/exec/Feeder.h"

#include "runtime/exec/Device.h"

namespace voltaic::rt {
namespace {

class ImmediateQueue final : public BatchQueue {
public:
  ImmediateQueue(Device &device, Call &call, Receiver receiver)
      : device(device), call(call), receiver(std::move(receiver)) {}

  void submit(const Rows &rows, Members members) override {
    bindBatch(call, rows, members);
    device.run(call);
    receiver(call, rows, members);
  }

private:
  Device &device;
  Call &call;
  Receiver receiver;
};

} // namespace

std::unique_ptr<BatchQueue> Feeder::open(Call &call, BatchQueue::Receiver receiver) {
  if (call.entry().rows_in_shard > 0 && ranks() == 1)
    fail("{0} takes its steps only under `mpirun -n {1} voltaic-rt train`; for this, compile it "
         "without `--ranks`",
         device.artifact().name(), device.artifact().ranks());
  return makeQueue(call, std::move(receiver));
}

std::unique_ptr<BatchQueue> Feeder::makeQueue(Call &call, BatchQueue::Receiver receiver) {
  return std::make_unique<ImmediateQueue>(device, call, std::move(receiver));
}

} // namespace voltaic::rt
