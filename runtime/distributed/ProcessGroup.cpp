#include "runtime/distributed/ProcessGroup.h"

#include "runtime/support/Interrupts.h"

#include <cstring>
#include <thread>

namespace voltaic::rt {
namespace {

using schema::Role;

/// When a rank dies, `mpirun` sends SIGTERM to the others, and SIGKILL a second later.
constexpr auto kPatienceAfterSignal = std::chrono::milliseconds(500);
/// If a signal was sent to the whole job, rank 0 has stopped within this time.
constexpr auto kPatienceWithLeader = std::chrono::seconds(2);

/// Whether rank 0 must send the input, because the other ranks cannot know or compute it.
bool isSent(const schema::PortT &input) {
  return !schema::isBatch(input.role) && input.role != Role::SharedRows &&
         input.role != Role::Chains;
}

std::string packedManifest(const Artifact &artifact) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Manifest::Pack(builder, &artifact.manifest()));
  return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
}

/// Every rank must take each step, whereas the batches of an evaluation are dealt out.
bool trains(const Call &call) { return call.entry().kind == EntryKind::Train; }

} // namespace

class ProcessGroup::Queue final : public BatchQueue {
public:
  Queue(ProcessGroup &group, Call &call, Receiver receiver)
      : group(group), call(call), receiver(std::move(receiver)),
        batches(trains(call) ? 1 : group.ranks()) {}

  void submit(const Rows &rows, Members members) override {
    batches[waiting].rows = &rows;
    batches[waiting].members.assign(members.begin(), members.end());
    if (++waiting == batches.size())
      finish();
  }

  void finish() override {
    const std::span<const PendingBatch> done = std::span(batches).first(std::exchange(waiting, 0));
    if (!done.empty())
      group.lead(call, done);
    for (size_t rank = 0; rank < done.size(); ++rank) {
      if (!trains(call))
        call.unpackOutputs(&group.replies[rank * portBytes(call.entry().outputs)]);
      receiver(call, *done[rank].rows, done[rank].members);
    }
  }

private:
  ProcessGroup &group;
  Call &call;
  Receiver receiver;
  std::vector<PendingBatch> batches;
  size_t waiting = 0;
};

ProcessGroup::ProcessGroup(World &world, Device &device, const Data &data)
    : Feeder(device), world(world) {
  world.leavesCleanly = true;
  world.requireSame(packedManifest(device.artifact()), "artifact",
                    fmt::format("copy one {} to every machine", device.artifact().name()));
  world.requireSame(data.hash(), "data", "give every rank the same files and the same flags");
  world.leavesCleanly = false;
  for (const Split *split : data.splits()) {
    if (!split->rows)
      continue;
    sources.push_back(split->rows.get());
    for (const auto &bucket : split->rows->buckets)
      sources.push_back(bucket.get());
  }
  world.mpi->whileWaiting = [this, signalled = std::optional<Mpi::Clock::time_point>()](
                                Mpi::Clock::time_point since) mutable {
    std::this_thread::yield();
    if (!this->world.leads() || !Interrupts::requested())
      return;
    const auto now = Mpi::Clock::now();
    if (now - std::max(since, signalled.emplace(signalled.value_or(now))) > kPatienceAfterSignal)
      fail("another rank has stopped answering; `--resume` continues from the last checkpoint, on "
           "any number of ranks");
  };
}

ProcessGroup::~ProcessGroup() {
  if (!world.leads() || isMidway)
    return;
  world.mpi->whileWaiting = [](Mpi::Clock::time_point) {};
  broadcast({Command::Leave});
  world.leavesCleanly = true;
}

std::unique_ptr<BatchQueue> ProcessGroup::makeQueue(Call &call, BatchQueue::Receiver receiver) {
  return std::make_unique<Queue>(*this, call, std::move(receiver));
}

ProcessGroup::Header ProcessGroup::broadcast(Header header) {
  world.mpi->broadcast(std::as_writable_bytes(std::span(&header, 1)), 0);
  return header;
}

void ProcessGroup::serve() {
  // Only rank 0 acts on a signal, since it needs the others to finish the step that it saves.
  const Interrupts deferred;
  auto lastCalm = Mpi::Clock::now();
  bool wasSignalled = false;
  std::map<uint32_t, Call> calls;
  while (true) {
    const auto [command, entry, bytes] = broadcast({});
    if (command == Command::Leave)
      break;
    if (!std::exchange(wasSignalled, Interrupts::requested()))
      lastCalm = Mpi::Clock::now();
    else if (Mpi::Clock::now() - lastCalm > kPatienceWithLeader)
      fail("this rank was told to stop, but rank 0 was not; `--resume` continues from the last "
           "checkpoint, on any number of ranks");
    if (command == Command::TakeState) {
      broadcastState();
      continue;
    }
    message.resize(bytes);
    world.mpi->broadcast(message, 0);
    follow(calls.try_emplace(entry, device.artifact(), entry).first->second);
  }
  world.leavesCleanly = true;
}

void ProcessGroup::broadcastState() {
  for (const auto &tensor : device.artifact().manifest().state) {
    std::vector<std::byte> bytes(byteSize(tensor->type, tensor->shape));
    if (world.leads())
      device.exportState(*tensor, bytes.data());
    world.mpi->broadcast(bytes, 0);
    if (!world.leads())
      device.importState(*tensor, bytes.data());
  }
}

// A message holds the inputs that only rank 0 knows, and then each batch's source, size and
// members.
void ProcessGroup::lead(Call &call, std::span<const PendingBatch> batches) {
  isMidway = true;
  if (!std::exchange(othersHaveState, true)) {
    broadcast({Command::TakeState});
    broadcastState();
  }
  message.clear();
  const auto put = [&](const void *data, size_t bytes) {
    std::copy_n(static_cast<const std::byte *>(data), bytes, std::back_inserter(message));
  };
  for (size_t port = 0; port < call.entry().inputs.size(); ++port)
    if (const schema::PortT &input = *call.entry().inputs[port]; isSent(input))
      put(call.inputData()[port], byteSize(input.type, input.shape));
  for (const PendingBatch &batch : batches) {
    const std::array<int64_t, 2> head{std::ranges::find(sources, batch.rows) - sources.begin(),
                                      std::ssize(batch.members)};
    put(&head, sizeof head);
    put(batch.members.data(), std::span(batch.members).size_bytes());
  }
  broadcast({Command::Run, call.entryIndex(), message.size()});
  world.mpi->broadcast(message, 0);
  run(call, batches);
  isMidway = false;
}

void ProcessGroup::follow(Call &call) {
  size_t position = 0;
  const auto take = [&](auto into) {
    std::memcpy(into.data(), &message[position], into.size_bytes());
    position += into.size_bytes();
  };
  for (size_t port = 0; port < call.entry().inputs.size(); ++port)
    if (isSent(*call.entry().inputs[port]))
      take(call.input(port));
  std::vector<PendingBatch> batches;
  for (std::array<int64_t, 2> head{}; position < message.size();) {
    take(std::span(head));
    batches.push_back({sources.at(head[0]), std::vector<uint32_t>(head[1])});
    take(std::span(batches.back().members));
  }
  run(call, batches);
}

void ProcessGroup::run(Call &call, std::span<const PendingBatch> batches) {
  Mpi &mpi = *world.mpi;
  if (trains(call)) {
    bindBatch(call, *batches.front().rows, batches.front().members);
    // A short batch with too few rows to shard has no shard entry, and each rank takes it whole.
    if (call.entry().rows_in_shard > 0) {
      ShardedStep &step = steps.try_emplace(&call, device.artifact(), call, mpi).first->second;
      step.runShard(device);
      const auto start = std::chrono::steady_clock::now();
      step.exchange(mpi);
      exchangeTime += std::chrono::steady_clock::now() - start;
    }
    return device.run(call);
  }
  const size_t replyBytes = portBytes(call.entry().outputs);
  replies.resize(mpi.size * replyBytes);
  if (mpi.rank < std::ssize(batches)) {
    bindBatch(call, *batches[mpi.rank].rows, batches[mpi.rank].members);
    device.run(call);
    std::byte *reply = &replies[mpi.rank * replyBytes];
    for (size_t port = 0; port < call.entry().outputs.size(); ++port)
      reply = std::ranges::copy(call.output(port), reply).out;
  }
  mpi.gatherAll(replies);
}

} // namespace voltaic::rt
