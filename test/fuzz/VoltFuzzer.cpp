#include "runtime/formats/Formats.h"
#include "test/fuzz/MemoryFile.h"
#include "test/runtime/Samples.h"

namespace voltaic::fuzz {
namespace {

/// The same weights as Volta would store them.
std::string asVoltFile(const rt::Weights &weights) {
  rt::Weights stored;
  for (const rt::Tensor &tensor : weights) {
    const int64_t outputs = tensor.shape[0], inputs = std::ssize(tensor.as<float>()) / outputs;
    rt::Tensor &copy = stored.emplace_back(tensor);
    copy.shape = {inputs, outputs};
    copy.name = tensor.shape.size() == 1 ? fmt::format("bias_{}", outputs)
                                         : fmt::format("weight_{}_{}", inputs, outputs);
    for (int64_t index = 0; index < inputs * outputs; ++index)
      copy.as<float>()[index] = tensor.as<float>()[index % outputs * inputs + index / outputs];
  }
  return rt::voltFile(stored);
}

/// The last two layers share their tensors in the file.
const rt::Weights kLayers = {rt::floats("layers.0.bias", {2}, {7, 8}),
                             rt::floats("layers.0.weight", {2, 3}, {1, 2, 3, 4, 5, 6}),
                             rt::floats("layers.1.weight", {2, 2}, {1, 2, 3, 4}),
                             rt::floats("layers.2.weight", {2, 2}, {1, 2, 3, 4})};

} // namespace

std::vector<std::string> seeds() { return {asVoltFile(kLayers)}; }

bool accepts(std::string_view bytes) {
  static const schema::ManifestT model = rt::modelOf(kLayers);
  const auto read = [](const auto &path) { return rt::readWeights(path, model); };
  if (!bytes.starts_with(rt::kVoltMagic))
    return false;
  const auto weights = MemoryFile(bytes).tryTo(read);
  if (!weights)
    return false;
  require(weights->size() == kLayers.size(), "every layer gets its weights");
  require(MemoryFile(asVoltFile(*weights)).tryTo(read) == weights, "they survive being saved");
  return true;
}

} // namespace voltaic::fuzz
