#include "runtime/weights/Weights.h"

#include "runtime/exec/Executor.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/formats/Formats.h"
#include "runtime/formats/Masks.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Sha256.h"
#include "runtime/weights/Fit.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

namespace voltaic::rt {
namespace {

constexpr uint32_t kInfinity = 0x7F800000;
constexpr uint32_t kCanonicalNan = 0x7FC00000;

bool isNan(uint32_t word) { return (word & 0x7FFFFFFF) > kInfinity; }

bool belongsToModel(const schema::StateTensorT &tensor) {
  return tensor.kind != schema::StateKind::OptimizerState;
}

/// The model's tensor that `tensor`, which comes from `origin`, is a value for.
const schema::StateTensorT &findPlace(const Tensor &tensor, const schema::ManifestT &model,
                                      std::string_view origin) {
  const auto found = std::ranges::find_if(model.state, [&](const auto &place) {
    return belongsToModel(*place) && place->name == tensor.name;
  });
  if (found == model.state.end())
    fail("{} holds {}, but the model has no weight of that name", origin, excerpt(tensor.name));
  const schema::StateTensorT &place = **found;
  if (place.shape != tensor.shape || place.type != tensor.type ||
      elementCount(place.shape) != std::ssize(tensor.words))
    fail("`{}` is {}[{}] in {}, but {}[{}] in the model", tensor.name,
         schema::EnumNameDType(tensor.type), fmt::join(tensor.shape, ", "), origin,
         schema::EnumNameDType(place.type), fmt::join(place.shape, ", "));
  return place;
}

/// Reads no value, except a tied head's, before all are known to fit.
Weights readFitting(const std::filesystem::path &path, const schema::ManifestT &model) {
  Listing listing = listWeights(path);
  dropTiedHead(listing, model);
  requireFit(listing.outline(), model, path.string());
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
  // Only batch counters can be left.
  for (const std::string_view name : unread)
    weights.push_back({std::string(name), schema::DType::I32, {}, {0}});
  return weights;
}

} // namespace

Weights readWeights(const std::filesystem::path &file, const schema::ManifestT &model) {
  Weights weights;
  if (startsWith(file, kVoltMagic)) {
    weights = readVoltFile(file, model);
  } else if (isCheckpoint(file)) {
    weights = readCheckpointWeights(file);
    requireFit(weights, model, file.string());
  } else {
    weights = readFitting(file, model);
  }
  std::ranges::sort(weights, {}, &Tensor::name);
  checkMasks(weights, file.string());
  return weights;
}

std::string findNan(const Weights &weights) {
  for (const Tensor &tensor : weights)
    if (tensor.type == schema::DType::F32 && std::ranges::any_of(tensor.words, isNan))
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
    digest.addCounted(tensor.words);
  }
  return digest.finishAsHex();
}

void setWeights(Executor &executor, const Weights &given, int64_t seed) {
  Call initialise(executor.artifact(), schema::EntryKind::InitWeights);
  initialise.setKey(streamKey(seed, Stream::Weights));
  executor.run(initialise);
  const schema::ManifestT &model = executor.artifact().manifest();
  // Only training needs a mask: the weight has the zeros too.
  for (const Tensor &tensor : given)
    if (!namesMask(tensor.name, model) ||
        std::ranges::count(model.state, tensor.name, &schema::StateTensorT::name) != 0)
      executor.importState(findPlace(tensor, model, "the given weights"), tensor.words.data());
}

Tensor getTensor(Executor &executor, const schema::StateTensorT &place) {
  Tensor tensor{place.name, place.type, place.shape,
                std::vector<uint32_t>(elementCount(place.shape))};
  executor.exportState(place, tensor.words.data());
  canonicalizeNans(tensor.type, tensor.words);
  return tensor;
}

void canonicalizeNans(schema::DType type, std::span<uint32_t> words) {
  if (type == schema::DType::F32)
    for (uint32_t &word : words)
      word = isNan(word) ? kCanonicalNan : word;
}

Weights getWeights(Executor &executor) {
  Weights weights;
  for (const auto &place : executor.artifact().manifest().state)
    if (belongsToModel(*place))
      weights.push_back(getTensor(executor, *place));
  std::ranges::sort(weights, {}, &Tensor::name);
  return weights;
}

} // namespace voltaic::rt
