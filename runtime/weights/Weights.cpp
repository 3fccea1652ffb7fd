#include "runtime/weights/Weights.h"

#include "runtime/exec/Device.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/formats/Formats.h"
#include "runtime/formats/Masks.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Sha256.h"
#include "runtime/weights/Match.h"
#include "runtime/weights/Preprocessing.h"

#include <algorithm>
#include <set>

namespace voltaic::rt {
namespace {

bool belongsToModel(const schema::StateTensorT &tensor) {
  return tensor.kind != schema::StateKind::OptimizerState;
}

/// Finds the model's tensor that `tensor` is a value for. `origin` names its source in errors.
const schema::StateTensorT &findPlace(const Tensor &tensor, const schema::ManifestT &model,
                                      std::string_view origin) {
  const auto found = std::ranges::find_if(model.state, [&](const auto &place) {
    return belongsToModel(*place) && place->name == tensor.name;
  });
  if (found == model.state.end())
    fail("{} holds {}, but the model has no weight of that name", origin, excerpt(tensor.name));
  const schema::StateTensorT &place = **found;
  if (place.shape != tensor.shape || place.type != tensor.type ||
      byteSize(place.type, place.shape) != tensor.bytes.size())
    fail("`{}` is {} in {}, but {} in the model", tensor.name, typeAndShape(tensor), origin,
         typeAndShape(place));
  return place;
}

/// Reads no values, except those of a tied head, until all names and shapes are known to match.
Weights readMatching(const std::filesystem::path &path, const schema::ManifestT &model) {
  Listing listing = listWeights(path);
  dropTiedHead(listing, model);
  requireMatch(listing.outline(), model, path.string());
  std::set<std::string_view> unread;
  for (const auto &place : model.state)
    if (belongsToModel(*place) && !namesMask(place->name, model))
      unread.insert(place->name);
  std::vector<ListedTensor> wanted;
  for (ListedTensor &listed : listing.tensors)
    if (unread.erase(listed.tensor.name) != 0 || namesMask(listed.tensor.name, model))
      wanted.push_back(std::move(listed));
  listing.tensors = std::move(wanted);
  Weights weights = readListed(listing);
  // Only batch counters can be missing from the file, and they start at 0.
  for (const std::string_view name : unread)
    weights.push_back(Tensor::zeros(std::string(name), schema::DType::I32, {}));
  return weights;
}

} // namespace

Weights readWeights(const std::filesystem::path &file, const schema::ManifestT &model) {
  Weights weights;
  if (startsWith(file, kVoltMagic)) {
    weights = readVoltFile(file, model);
  } else if (isCheckpoint(file)) {
    weights = readCheckpointWeights(file);
    requireMatch(weights, model, file.string());
  } else {
    weights = readMatching(file, model);
  }
  std::ranges::sort(weights, {}, &Tensor::name);
  checkMasks(weights, file.string());
  return weights;
}

void writeWeights(const std::filesystem::path &file, const Weights &weights,
                  const schema::PreprocessingT &preprocessing) {
  writeSafetensors(file, weights, preprocessingToText(preprocessing));
}

std::string findNan(const Weights &weights) {
  // Unlike a search, a count is vectorized.
  const auto isNan = [](float value) { return std::isnan(value); };
  for (const Tensor &tensor : weights)
    if (tensor.type == schema::DType::F32 && std::ranges::count_if(tensor.as<float>(), isNan) > 0)
      return tensor.name;
  return "";
}

bool isWeightsFile(const std::filesystem::path &file) {
  // Safetensors begins with a length of eight bytes, whose upper half is zero, and then JSON.
  std::string start(9, ' ');
  File(file, "rb").readSome(start.data(), start.size());
  return start.starts_with(kVoltMagic) || start.starts_with(kGgufMagic) ||
         start.ends_with(std::string_view("\0\0\0\0{", 5));
}

std::string fingerprint(const Weights &weights) {
  Sha256 digest;
  for (const Tensor &tensor : weights) {
    digest.addCounted(tensor.name);
    digest.addCounted(tensor.shape);
    const uint64_t count = tensor.size();
    digest.add(&count, sizeof count);
    digest.add(tensor.bytes.data(), tensor.bytes.size());
  }
  return digest.finishAsHex();
}

void setWeights(Device &device, const Weights &given, int64_t seed) {
  const schema::ManifestT &model = device.artifact().manifest();
  std::set<std::string_view> names;
  for (const Tensor &tensor : given)
    names.insert(tensor.name);
  if (std::ranges::any_of(model.state, [&](const auto &place) {
        return belongsToModel(*place) && !names.contains(place->name);
      })) {
    Call initialise(device.artifact(), schema::EntryKind::InitWeights);
    initialise.setKey(streamKey(seed, Stream::Weights));
    device.run(initialise);
  }
  // A mask that the model lacks is skipped. Only training needs it, as the weight has the zeros.
  for (const Tensor &tensor : given)
    if (!namesMask(tensor.name, model) ||
        std::ranges::count(model.state, tensor.name, &schema::StateTensorT::name) != 0)
      device.importState(findPlace(tensor, model, "the given weights"), tensor.bytes.data());
}

Tensor getTensor(Device &device, const schema::StateTensorT &place) {
  Tensor tensor = Tensor::zeros(place.name, place.type, place.shape);
  device.exportState(place, tensor.bytes.data());
  canonicalizeNans(tensor.type, tensor.bytes);
  return tensor;
}

void streamTensor(Device &device, size_t position, const ByteSink &sink) {
  device.exportBlocks(position, [&](std::span<std::byte> block) {
    canonicalizeNans(device.artifact().manifest().state[position]->type, block);
    sink(block);
  });
}

Weights getWeights(Device &device) {
  Weights weights;
  for (const auto &place : device.artifact().manifest().state)
    if (belongsToModel(*place))
      weights.push_back(getTensor(device, *place));
  std::ranges::sort(weights, {}, &Tensor::name);
  return weights;
}

void requireMasksKept(const Weights &start, const Artifact &artifact) {
  const auto &state = artifact.manifest().state;
  for (const std::string &name : maskedNames(start))
    if (std::ranges::count(state, schema::maskName(name), &schema::StateTensorT::name) == 0)
      fail("`{}` is pruned, but {} was compiled without its mask, so training would fill in the "
           "zeros; give these weights to `voltaic compile` with `--weights` too",
           name, artifact.name());
}

} // namespace voltaic::rt
