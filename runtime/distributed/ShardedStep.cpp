#include "runtime/distributed/ShardedStep.h"

namespace voltaic::rt {
namespace {

using schema::Role;

/// The totals go from rank to rank in pieces of this many floats, so that all ranks work at once.
constexpr size_t kPieceOfTotals = 1 << 15;

} // namespace

ShardedStep::ShardedStep(const Artifact &artifact, Call &update, const Mpi &mpi)
    : update(update), shard(artifact, schema::keyOf(update.entry()).shard()) {
  const schema::EntryT &own = shard.entry();
  shard.set(Role::FirstRow, static_cast<double>(mpi.rank * own.rows_in_shard));
  const auto require = [&](bool holds) {
    if (!holds)
      fail("{} has a damaged manifest; compile or copy it again", artifact.name());
  };
  for (size_t port = 0; port < own.inputs.size(); ++port) {
    const schema::PortT &input = *own.inputs[port];
    if (const auto source = update.findInput(input.role, input.name))
      inputs.emplace_back(port, *source);
    else
      require(input.role == Role::FirstRow);
  }

  size_t totalSize = 0;
  for (const Role role : {Role::SharedRows, Role::Chains}) {
    const std::vector<size_t> from = portsWith(own.outputs, role);
    const std::vector<size_t> to = portsWith(update.entry().inputs, role);
    require(from.size() == to.size());
    for (size_t index = 0; index < from.size(); ++index) {
      const size_t given = elementCount(own.outputs[from[index]]->shape);
      const size_t size = elementCount(update.entry().inputs[to[index]]->shape);
      require(role == Role::Chains ? given % size == 0 : given * mpi.size == size);
      if (role == Role::Chains)
        sums.push_back(
            {from[index], given / size, std::exchange(totalSize, totalSize + size), size});
      else
        rows.emplace_back(from[index], to[index]);
    }
  }
  totals = Buffer(totalSize * sizeof(float));
  const std::vector<size_t> ports = portsWith(update.entry().inputs, Role::Chains);
  for (size_t index = 0; index < sums.size(); ++index)
    update.borrow(ports[index], totals.data<float>() + sums[index].begin);
}

void ShardedStep::runShard(Device &device) {
  for (const auto &[port, source] : inputs)
    shard.borrow(port, update.inputData()[source]);
  device.run(shard);
}

/// Adds this rank's chains to the totals in [begin, end), in the order of the numerics contract.
void ShardedStep::addChains(size_t begin, size_t end) {
  for (const Total &sum : sums) {
    const size_t first = std::max(begin, sum.begin);
    const size_t last = std::min(end, sum.begin + sum.size);
    for (size_t chain = 0; first < last && chain < sum.chains; ++chain) {
      const float *terms = &shard.output<float>(sum.port)[chain * sum.size + first - sum.begin];
      float *total = totals.data<float>() + first;
      std::transform(total, total + (last - first), terms, total, std::plus());
    }
  }
}

void ShardedStep::exchange(Mpi &mpi) {
  for (const auto &[from, to] : rows) {
    const std::span<const std::byte> own = shard.output(from);
    const Mpi::Bytes all = update.input(to);
    std::ranges::copy(own, &all[mpi.rank * own.size()]);
    mpi.gatherAll(all);
  }
  const std::span<float> all = totals.as<float>();
  for (size_t begin = 0; begin < all.size(); begin += kPieceOfTotals) {
    const std::span<float> piece = all.subspan(begin, std::min(kPieceOfTotals, all.size() - begin));
    if (mpi.rank == 0)
      std::ranges::fill(piece, 0.0F);
    else
      mpi.receive(std::as_writable_bytes(piece), mpi.rank - 1);
    addChains(begin, begin + piece.size());
    if (mpi.rank + 1 < mpi.size)
      mpi.send(std::as_writable_bytes(piece), mpi.rank + 1);
  }
  mpi.broadcast(totals.as(), mpi.size - 1);
}

} // namespace voltaic::rt
