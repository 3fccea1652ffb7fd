#include "runtime/train/Checkpoint.h"

#include "runtime/core/Artifact.h"
#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "schema/checkpoint_generated.h"

#include <xxhash.h>

#include <array>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMagic = "VTCK";
constexpr uint32_t kVersion = 1;
constexpr uint64_t kAlignment = 64;

struct Header {
  std::array<char, 4> magic;
  uint32_t version;
  uint64_t indexBytes;
};

uint64_t aligned(uint64_t offset) { return (offset + kAlignment - 1) / kAlignment * kAlignment; }

uint64_t byteSize(const schema::StoredTensorT &tensor) {
  return elementCount(tensor.shape) * sizeof(uint32_t);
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
  if (file.size() < sizeof(Header) + sizeof(uint64_t))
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

} // namespace

bool isCheckpoint(const fs::path &file) { return startsWith(file, kMagic); }

uint64_t tensorBytes(const schema::CheckpointT &index) {
  uint64_t bytes = 0;
  for (const auto &tensor : index.tensors)
    bytes += byteSize(*tensor);
  return bytes;
}

void writeCheckpoint(const fs::path &path, const schema::CheckpointT &index,
                     const std::function<Tensor(size_t)> &tensorAt) {
  flatbuffers::FlatBufferBuilder builder;
  builder.Finish(schema::Checkpoint::Pack(builder, &index));
  Header header{{}, kVersion, builder.GetSize()};
  kMagic.copy(header.magic.data(), header.magic.size());

  AtomicFile file(path);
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
    const Tensor tensor = tensorAt(position);
    put(tensor.words.data(), tensor.words.size() * sizeof(uint32_t));
    pad();
  }
  const uint64_t sum = checksum.value();
  file.write(&sum, sizeof sum);
  file.commit();
}

schema::CheckpointT readCheckpointIndex(const fs::path &path) {
  File file(path, "rb");
  verifyChecksum(file);
  const auto header = file.read<Header>();
  if (header.version != kVersion)
    fail("{} has checkpoint version {}, but this runtime reads version {}", path.string(),
         header.version, kVersion);

  schema::CheckpointT index;
  if (header.indexBytes < std::min<uint64_t>(file.size(), FLATBUFFERS_MAX_BUFFER_SIZE)) {
    std::vector<uint8_t> bytes(header.indexBytes);
    file.read(bytes.data(), bytes.size());
    flatbuffers::Verifier verifier(bytes.data(), bytes.size());
    if (schema::VerifyCheckpointBuffer(verifier))
      schema::GetCheckpoint(bytes.data())->UnPackTo(&index);
  }
  uint64_t size = aligned(file.position()) + sizeof(uint64_t);
  for (const auto &tensor : index.tensors)
    size += aligned(std::min(byteSize(*tensor), file.size()));
  if (!index.loop || index.loop->key.size() != 2 || size != file.size())
    fail("{} is damaged: its index does not describe it", path.string());
  return index;
}

void readCheckpointTensors(const fs::path &path, const schema::CheckpointT &index,
                           const std::function<void(size_t, Tensor)> &take) {
  File file(path, "rb");
  file.seek(sizeof(Header) + file.read<Header>().indexBytes);
  for (size_t position = 0; position < index.tensors.size(); ++position) {
    const schema::StoredTensorT &stored = *index.tensors[position];
    Tensor tensor{stored.name, static_cast<schema::ElementType>(stored.type), stored.shape,
                  std::vector<uint32_t>(elementCount(stored.shape))};
    file.seek(aligned(file.position()));
    file.read(tensor.words.data(), byteSize(stored));
    take(position, std::move(tensor));
  }
}

Weights readCheckpointWeights(const fs::path &path) {
  const schema::CheckpointT index = readCheckpointIndex(path);
  const bool restored = index.loop->stopped_early && index.loop->best_step >= 0;
  const auto wanted = restored ? schema::Purpose::BestWeight : schema::Purpose::Weight;
  Weights weights;
  readCheckpointTensors(path, index, [&](size_t position, Tensor tensor) {
    if (index.tensors[position]->purpose == wanted)
      weights.push_back(std::move(tensor));
  });
  return weights;
}

} // namespace voltaic::rt
