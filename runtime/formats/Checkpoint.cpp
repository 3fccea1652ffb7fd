#include "runtime/formats/Checkpoint.h"

#include "runtime/support/Bytes.h"
#include "runtime/support/CheckedUnpack.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "schema/checkpoint_generated.h"

#include <xxhash.h>

#include <algorithm>
#include <array>
#include <set>

namespace voltaic::rt {
namespace {

constexpr std::string_view kMagic = "VTCK";
constexpr uint32_t kCheckpointVersion = 1;
constexpr uint64_t kAlignment = 64;

struct CheckpointHeader {
  std::array<char, 4> magic;
  uint32_t version;
  uint64_t indexBytes;
};

uint64_t aligned(uint64_t offset) { return roundUp(offset, kAlignment); }

uint64_t storedBytes(const schema::StoredTensorT &tensor) {
  return byteSize(static_cast<schema::DType>(tensor.type), tensor.shape);
}

class Checksum {
public:
  Checksum() { XXH3_64bits_reset(state.get()); }
  void add(const void *data, size_t bytes) { XXH3_64bits_update(state.get(), data, bytes); }
  uint64_t value() const { return XXH3_64bits_digest(state.get()); }

private:
  std::unique_ptr<XXH3_state_t, XXH_errorcode (*)(XXH3_state_t *)> state{XXH3_createState(),
                                                                         XXH3_freeState};
};

void verifyChecksum(File &file) {
  if (file.size() < sizeof(CheckpointHeader) + sizeof(uint64_t))
    fail("{} is damaged: it is cut short at {} bytes", file.path().string(), file.size());
  Checksum checksum;
  std::vector<char> block(size_t{1} << 16);
  for (uint64_t left = file.size() - sizeof(uint64_t); left > 0;) {
    const size_t count = std::min<uint64_t>(left, block.size());
    file.read(block.data(), count);
    checksum.add(block.data(), count);
    left -= count;
  }
  if (file.read<uint64_t>() != checksum.value())
    fail("{} is damaged: its checksum is wrong, so it was cut short or altered",
         file.path().string());
  file.seek(0);
}

/// Whether the counters are in a range from which training can continue.
bool isPossible(const schema::LoopStateT &loop) {
  const auto within = [](int64_t least, std::initializer_list<int64_t> numbers) {
    return std::min(numbers) >= least && std::max(numbers) <= INT32_MAX;
  };
  return loop.key.size() == 2 &&
         within(0, {loop.step, loop.checks_since_best, loop.skipped_steps}) &&
         within(-1, {loop.evaluated_step, loop.best_step, loop.kept_step});
}

/// Whether the tensors have known types and purposes, and take exactly that many bytes.
bool tensorsFill(const schema::CheckpointT &index, uint64_t bytes) {
  try {
    for (const auto &tensor : index.tensors) {
      if (static_cast<schema::DType>(tensor->type) > schema::DType::MAX ||
          tensor->purpose > schema::Purpose::MAX || aligned(storedBytes(*tensor)) > bytes)
        return false;
      bytes -= aligned(storedBytes(*tensor));
    }
  } catch (const Error &) {
    // The shape is too large for any tensor.
    return false;
  }
  return bytes == 0;
}

} // namespace

bool isCheckpoint(const fs::path &file) { return startsWith(file, kMagic); }

uint64_t tensorBytes(const schema::CheckpointT &index) {
  uint64_t bytes = 0;
  for (const auto &tensor : index.tensors)
    bytes += storedBytes(*tensor);
  return bytes;
}

void writeCheckpoint(const fs::path &path, const schema::CheckpointT &index,
                     const TensorWriter &write) {
  AtomicFile file(path);
  writeCheckpoint(file, index, write);
  file.commit();
}

void writeCheckpoint(File &file, const schema::CheckpointT &index, const TensorWriter &write) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Checkpoint::Pack(builder, &index));
  CheckpointHeader header{{}, kCheckpointVersion, builder.GetSize()};
  kMagic.copy(header.magic.data(), header.magic.size());

  Checksum checksum;
  const auto put = [&](const void *data, size_t bytes) {
    file.write(data, bytes);
    checksum.add(data, bytes);
  };
  const auto pad = [&] {
    constexpr std::array<char, kAlignment> kZeros{};
    put(kZeros.data(), aligned(file.position()) - file.position());
  };
  put(&header, sizeof header);
  put(builder.GetBufferPointer(), builder.GetSize());
  pad();
  for (size_t position = 0; position < index.tensors.size(); ++position) {
    write(position, [&](std::span<const std::byte> bytes) { put(bytes.data(), bytes.size()); });
    pad();
  }
  const uint64_t sum = checksum.value();
  file.write(&sum, sizeof sum);
}

schema::CheckpointT readCheckpointIndex(const fs::path &path) {
  File file(path, "rb");
  verifyChecksum(file);
  const auto header = file.read<CheckpointHeader>();
  if (std::string_view(header.magic.data(), header.magic.size()) != kMagic)
    fail("{} is not a checkpoint", path.string());
  if (header.version != kCheckpointVersion)
    fail("{} has checkpoint version {}, but this runtime reads version {}", path.string(),
         header.version, kCheckpointVersion);

  schema::CheckpointT index;
  if (header.indexBytes < std::min<uint64_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE)) {
    std::vector<uint8_t> bytes(header.indexBytes);
    file.read(bytes.data(), bytes.size());
    index = checkedUnpack<schema::Checkpoint>(bytes, schema::VerifyCheckpointBuffer);
  }
  const uint64_t otherBytes = aligned(file.position()) + sizeof(uint64_t);
  if (!index.loop || !isPossible(*index.loop) || otherBytes > file.size() ||
      !tensorsFill(index, file.size() - otherBytes))
    fail("{} is damaged: its index does not describe it", path.string());
  return index;
}

void readCheckpointTensors(const fs::path &path, const schema::CheckpointT &index,
                           const std::function<void(size_t, const ByteSource &)> &read) {
  File file(path, "rb");
  uint64_t offset = aligned(sizeof(CheckpointHeader) + file.read<CheckpointHeader>().indexBytes);
  for (size_t position = 0; position < index.tensors.size(); ++position) {
    file.seek(offset);
    read(position, [&](std::span<std::byte> bytes) { file.read(bytes.data(), bytes.size()); });
    offset += aligned(storedBytes(*index.tensors[position]));
  }
}

Tensor readStoredTensor(const schema::StoredTensorT &stored, const ByteSource &source) {
  Tensor tensor = Tensor::zeros(stored.name, static_cast<schema::DType>(stored.type), stored.shape);
  source(tensor.bytes);
  return tensor;
}

bool restoresBest(const schema::LoopStateT &loop) {
  return (loop.stopped_early || loop.ends_on_best) && loop.best_step >= 0;
}

Weights readCheckpointWeights(const fs::path &path) {
  const schema::CheckpointT index = readCheckpointIndex(path);
  const bool restored = restoresBest(*index.loop);
  const auto wanted = restored ? schema::Purpose::BestWeight : schema::Purpose::Weight;
  Weights weights;
  std::set<std::string> names;
  readCheckpointTensors(path, index, [&](size_t position, const ByteSource &source) {
    if (index.tensors[position]->purpose != wanted)
      return;
    Tensor tensor = readStoredTensor(*index.tensors[position], source);
    if (!names.insert(tensor.name).second)
      fail("{} is damaged: it holds {} twice", path.string(), excerpt(tensor.name));
    weights.push_back(std::move(tensor));
  });
  return weights;
}

} // namespace voltaic::rt
