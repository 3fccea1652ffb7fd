#include "tools/voltaic/WeightStore.h"

#include "runtime/abi/Masks.h"
#include "runtime/data/TextFile.h"

namespace voltaic::driver {

rt::Weights WeightStore::weightsOf(const LoweredProgram &lowered) const {
  rt::Weights weights;
  for (const auto &[name, identity] : lowered.identities) {
    if (const auto found = tensors.find(identity); found != tensors.end())
      weights.emplace_back(found->second).name = name;
    if (const auto found = masks.find(identity); found != masks.end())
      weights.emplace_back(found->second).name = schema::maskName(name);
  }
  std::ranges::sort(weights, {}, &rt::Tensor::name);
  return weights;
}

bool WeightStore::hasAllOf(const LoweredProgram &lowered) const {
  return llvm::all_of(llvm::make_second_range(lowered.identities),
                      [&](int64_t identity) { return tensors.contains(identity); });
}

rt::SavedEncoding WeightStore::savedEncodingOf(const LoweredProgram &lowered) const {
  const auto found = encodings.find(lowered.program.model);
  return found == encodings.end() ? std::nullopt : found->second;
}

schema::EncodingT WeightStore::encodingOf(const LoweredProgram &lowered) const {
  return rt::chooseEncoding(savedEncodingOf(lowered), lowered.program.dataset.get());
}

void WeightStore::put(const LoweredProgram &lowered, rt::Weights weights,
                      rt::SavedEncoding encoding) {
  for (rt::Tensor &tensor : weights) {
    // A mask sorts after its weight.
    const bool isMask = !lowered.identities.contains(tensor.name);
    const int64_t identity = lowered.identities.at(
        tensor.name.substr(0, tensor.name.size() - (isMask ? schema::kMaskSuffix.size() : 0)));
    masks.erase(identity);
    (isMask ? masks : tensors)[identity] = std::move(tensor);
  }
  encodings[lowered.program.model] = std::move(encoding);
}

std::vector<int32_t> promptTokens(const frontend::Generation &generation,
                                  const schema::EncodingT &encoding,
                                  const schema::DatasetT &dataset) {
  const size_t characters = schema::encodingOf(dataset).characters.size();
  const size_t vocabulary = characters > 0 ? characters : dataset.num_classes;
  if (!encoding.characters.empty() && encoding.characters.size() != vocabulary)
    rt::fail("the weights know {} characters, but the dataset has {}", encoding.characters.size(),
             vocabulary);
  if (generation.text.empty())
    return generation.tokens.empty() ? std::vector<int32_t>{0} : generation.tokens;
  if (encoding.characters.empty())
    rt::fail("the model knows tokens, not characters; give their numbers, as in `prompt 5 12`");
  return std::get<std::vector<int32_t>>(
      rt::numberCharacters(rt::decodeText(rt::composed(generation.text), "prompt"),
                           encoding.characters, "prompt")
          .values);
}

} // namespace voltaic::driver
