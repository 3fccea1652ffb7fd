#include "runtime/distributed/Team.h"

#include "runtime/support/Error.h"
#include "runtime/support/Interrupts.h"

#include <thread>

namespace voltaic::rt {
namespace {

using schema::Role;

/// When a rank dies, `mpirun` sends SIGTERM to the others, and SIGKILL a second later.
constexpr auto kPatienceAfterSignal = std::chrono::milliseconds(500);
/// A signal to the whole job has stopped rank 0 by then.
constexpr auto kPatienceWithLeader = std::chrono::seconds(2);

/// Whether rank 0 has to send the input, since no other can know or compute it.
bool isSent(const schema::PortT &input) {
  return input.role != Role::Input && input.role != Role::Target &&
         input.role != Role::SharedRows && input.role != Role::Chains;
}

std::string packedManifest(const Artifact &artifact) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Manifest::Pack(builder, &artifact.manifest()));
  return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
}

void forEachOutput(Call &call, Mpi::Words reply,
                   const std::function<void(Mpi::Words, Mpi::Words)> &visit) {
  for (size_t port = 0; port < call.entry().outputs.size(); ++port) {
    const size_t size = call.output<uint32_t>(port).size();
    visit({static_cast<uint32_t *>(call.outputData()[port]), size}, reply.first(size));
    reply = reply.subspan(size);
  }
}

size_t outputWords(const Call &call) {
  size_t words = 0;
  for (size_t port = 0; port < call.entry().outputs.size(); ++port)
    words += call.output<uint32_t>(port).size();
  return words;
}

/// Every rank must take each step, whereas the batches of an evaluation are dealt out.
bool trains(const Call &call) { return call.entry().kind == EntryKind::Train; }

} // namespace

class Team::Queue final : public BatchQueue {
public:
  Queue(Team &team, Call &call, Receiver receiver)
      : team(team), call(call), receiver(std::move(receiver)),
        batches(trains(call) ? 1 : team.size()) {}

  void submit(const Rows &rows, std::span<const uint32_t> members) override {
    batches[waiting].rows = &rows;
    batches[waiting].members.assign(members.begin(), members.end());
    if (++waiting == batches.size())
      finish();
  }

  void finish() override {
    const std::span<const Batch> done = std::span(batches).first(std::exchange(waiting, 0));
    if (!done.empty())
      team.lead(call, done);
    for (size_t rank = 0; rank < done.size(); ++rank) {
      if (!trains(call))
        forEachOutput(
            call, std::span(team.replies).subspan(rank * outputWords(call)),
            [](Mpi::Words output, Mpi::Words reply) { std::ranges::copy(reply, output.begin()); });
      receiver(call, *done[rank].rows, done[rank].members);
    }
  }

private:
  Team &team;
  Call &call;
  Receiver receiver;
  std::vector<Batch> batches;
  size_t waiting = 0;
};

Team::Team(World &world, Executor &executor, const Data &data) : world(world), executor(executor) {
  world.partsInOrder = true;
  world.requireSame(packedManifest(executor.artifact()), "artifact",
                    fmt::format("copy one {} to every machine", executor.artifact().name()));
  world.requireSame(data.hash(), "data", "give every rank the same files and the same flags");
  world.partsInOrder = false;
  for (const Split *split : {&data.train, &data.val, &data.test}) {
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

Team::~Team() {
  if (!world.leads() || isMidway)
    return;
  world.mpi->whileWaiting = [](Mpi::Clock::time_point) {};
  tell(Order::Leave);
  world.partsInOrder = true;
}

bool Team::isShared(const Call &call) const { return call.entry().rows_in_share > 0; }

std::unique_ptr<BatchQueue> Team::open(Call &call, BatchQueue::Receiver receiver) {
  return std::make_unique<Queue>(*this, call, std::move(receiver));
}

void Team::tell(Order order, uint32_t entry, Mpi::Words details) {
  std::array head{static_cast<uint32_t>(order), entry, static_cast<uint32_t>(details.size())};
  world.mpi->broadcast(head, 0);
  if (!details.empty())
    world.mpi->broadcast(details, 0);
}

void Team::serve() {
  // Rank 0 answers a signal for all: it needs the others to end the step that it saves.
  const Interrupts deferred;
  auto lastCalm = Mpi::Clock::now();
  bool wasSignalled = false;
  std::map<uint32_t, Call> calls;
  while (true) {
    std::array<uint32_t, 3> head{};
    world.mpi->broadcast(head, 0);
    const auto [order, entry, words] = head;
    if (order == static_cast<uint32_t>(Order::Leave))
      break;
    if (!std::exchange(wasSignalled, Interrupts::requested()))
      lastCalm = Mpi::Clock::now();
    else if (Mpi::Clock::now() - lastCalm > kPatienceWithLeader)
      fail("this rank was told to stop, but rank 0 was not; `--resume` continues from the last "
           "checkpoint, on any number of ranks");
    if (order == static_cast<uint32_t>(Order::TakeState)) {
      passState();
      continue;
    }
    message.resize(words);
    world.mpi->broadcast(message, 0);
    const Artifact &artifact = executor.artifact();
    follow(calls.try_emplace(entry, artifact, static_cast<uint32_t>(entry)).first->second, message);
  }
  world.partsInOrder = true;
}

void Team::passState() {
  for (const auto &tensor : executor.artifact().manifest().state) {
    std::vector<uint32_t> words(elementCount(tensor->shape));
    if (world.leads())
      executor.exportState(*tensor, words.data());
    world.mpi->broadcast(words, 0);
    if (!world.leads())
      executor.importState(*tensor, words.data());
  }
}

void Team::lead(Call &call, std::span<const Batch> batches) {
  isMidway = true;
  if (!std::exchange(othersHaveState, true)) {
    tell(Order::TakeState);
    passState();
  }
  message.clear();
  for (size_t port = 0; port < call.entry().inputs.size(); ++port)
    if (const schema::PortT &input = *call.entry().inputs[port]; isSent(input))
      std::copy_n(static_cast<const uint32_t *>(call.inputData()[port]), elementCount(input.shape),
                  std::back_inserter(message));
  for (const Batch &batch : batches) {
    message.push_back(std::ranges::find(sources, batch.rows) - sources.begin());
    message.push_back(batch.members.size());
    std::ranges::copy(batch.members, std::back_inserter(message));
  }
  tell(Order::Run, call.entryIndex(), message);
  run(call, batches);
  isMidway = false;
}

void Team::follow(Call &call, Mpi::Words details) {
  const auto take = [&](size_t count) {
    return std::exchange(details, details.subspan(count)).first(count);
  };
  for (size_t port = 0; port < call.entry().inputs.size(); ++port)
    if (const schema::PortT &input = *call.entry().inputs[port]; isSent(input))
      std::ranges::copy(take(elementCount(input.shape)), call.input<uint32_t>(port).begin());
  std::vector<Batch> batches;
  while (!details.empty()) {
    const Rows *rows = sources.at(take(1).front());
    const Mpi::Words members = take(take(1).front());
    batches.push_back({rows, {members.begin(), members.end()}});
  }
  run(call, batches);
}

void Team::run(Call &call, std::span<const Batch> batches) {
  Mpi &mpi = *world.mpi;
  if (isShared(call)) {
    SharedStep &step = steps.try_emplace(&call, executor.artifact(), call, mpi).first->second;
    bindBatch(call, *batches.front().rows, batches.front().members);
    step.runShare(executor);
    const auto start = std::chrono::steady_clock::now();
    step.exchange(mpi);
    exchangeTime += std::chrono::steady_clock::now() - start;
    return executor.run(call);
  }
  // A short batch with too few rows to share is taken whole by each rank.
  if (trains(call)) {
    bindBatch(call, *batches.front().rows, batches.front().members);
    return executor.run(call);
  }
  replies.resize(mpi.size * outputWords(call));
  if (mpi.rank < std::ssize(batches)) {
    bindBatch(call, *batches[mpi.rank].rows, batches[mpi.rank].members);
    executor.run(call);
    forEachOutput(
        call, std::span(replies).subspan(mpi.rank * outputWords(call)),
        [](Mpi::Words output, Mpi::Words reply) { std::ranges::copy(output, reply.begin()); });
  }
  mpi.gatherAll(replies);
}

} // namespace voltaic::rt
