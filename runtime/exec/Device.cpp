#include "runtime/exec/Device.h"

#include "runtime/support/Console.h"
#include "runtime/support/Processor.h"

namespace voltaic::rt {

std::unique_ptr<Feeder> Device::feed(const std::vector<const Split *> & /*splits*/) {
  return std::make_unique<Feeder>(*this);
}

void Device::importBlocks(size_t position, const BlockVisitor &fill) {
  const schema::StateTensorT &tensor = *loaded.manifest().state[position];
  std::vector<std::byte> whole(byteSize(tensor.type, tensor.shape));
  fill(whole);
  importState(tensor, whole.data());
}

void Device::exportBlocks(size_t position, const BlockVisitor &take) {
  const schema::StateTensorT &tensor = *loaded.manifest().state[position];
  std::vector<std::byte> whole(byteSize(tensor.type, tensor.shape));
  exportState(tensor, whole.data());
  take(whole);
}

void requireMemory(const schema::ManifestT &manifest, const schema::VariantT &variant) {
  uint64_t largest = 0;
  for (const auto &entry : manifest.entries)
    largest = std::max(largest, portBytes(entry->inputs) + portBytes(entry->outputs));
  requireMemory(variant.state_bytes + variant.arena_bytes + largest, modelName(manifest));
}

bool budgetHasRoom(const Artifact &artifact, int threads, uint64_t bytes) {
  const schema::ProgramT *program = artifact.manifest().program.get();
  return !program || program->memory == 0 ||
         threads * artifact.variant().scratch_bytes + bytes <= artifact.variant().spare_bytes;
}

int threadsWithinBudget(const Artifact &artifact, int wanted) {
  if (wanted == 0)
    wanted = defaultThreadCount();
  int threads = wanted;
  while (threads > 1 && !budgetHasRoom(artifact, threads))
    --threads;
  if (threads < wanted)
    warn(fmt::format("the memory budget has room for {} of the {} threads", threads, wanted));
  return threads;
}

} // namespace voltaic::rt
