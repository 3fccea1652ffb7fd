// An input is a checkpoint without its checksum, which no mutation would get right.
#include "runtime/formats/Checkpoint.h"
#include "runtime/weights/Preprocessing.h"
#include "schema/checkpoint_generated.h"
#include "test/fuzz/WeightChecks.h"
#include "test/runtime/Samples.h"

#include <xxhash.h>

namespace voltaic::fuzz {
namespace {

template <typename Table>
Table &add(std::vector<std::unique_ptr<Table>> &tables) {
  return *tables.emplace_back(std::make_unique<Table>());
}

std::string write(const schema::CheckpointT &index, const std::vector<rt::Tensor> &tensors) {
  const MemoryFile file;
  rt::writeCheckpoint(file.path, index, [&](size_t position, const rt::ByteSink &sink) {
    sink(tensors[position].bytes);
  });
  return file.content();
}

std::vector<rt::Tensor> readTensors(const MemoryFile &file, const schema::CheckpointT &index) {
  std::vector<rt::Tensor> tensors;
  rt::readCheckpointTensors(file.path, index, [&](size_t position, const rt::ByteSource &source) {
    tensors.push_back(rt::readStoredTensor(*index.tensors[position], source));
  });
  return tensors;
}

std::string seed(bool stoppedEarly) {
  schema::CheckpointT index;
  index.model = "net";
  index.total_steps = 9;
  add(index.identity).name = "seed";
  add(index.settings).value = "3";
  index.loop = std::make_unique<schema::LoopStateT>();
  index.loop->step = 5;
  index.loop->key = {1, 2};
  index.loop->best_step = 4;
  index.loop->stopped_early = stoppedEarly;
  add(index.loop->means).name = "loss";
  add(index.loop->latest).value = 0.5;
  if (!stoppedEarly)
    index.preprocessing = rt::preprocessingToText(samplePreprocessing());
  const rt::Weights tensors = sampleWeights();
  for (const rt::Tensor &tensor : tensors) {
    schema::StoredTensorT &stored = add(index.tensors);
    stored.name = tensor.name;
    stored.purpose = schema::EnumValuesPurpose()[(index.tensors.size() - 1) % 3];
    stored.type = static_cast<uint8_t>(tensor.type);
    stored.shape = tensor.shape;
  }
  const std::string whole = write(index, tensors);
  return whole.substr(0, whole.size() - sizeof(uint64_t));
}

} // namespace

std::vector<std::string> seeds() { return {seed(false), seed(true)}; }

bool accepts(std::string_view bytes) {
  const uint64_t checksum = XXH3_64bits(bytes.data(), bytes.size());
  const MemoryFile file(std::string(bytes) + rt::bytesOf<uint64_t>({checksum}));
  const auto index = file.tryTo(rt::readCheckpointIndex);
  if (!index)
    return false;
  for (const bool json : {false, true})
    rt::describeCheckpoint(file.path, json);

  const std::vector<rt::Tensor> tensors = readTensors(file, *index);
  const std::string written = write(*index, tensors);
  const MemoryFile copy(written);
  const schema::CheckpointT again = rt::readCheckpointIndex(copy.path);
  require(readTensors(copy, again) == tensors, "the tensors survive being saved");
  require(write(again, tensors) == written, "the index survives being saved");
  const auto weights = file.tryTo(rt::readCheckpointWeights);
  return weights && acceptsWeights(file, *weights);
}

} // namespace voltaic::fuzz
