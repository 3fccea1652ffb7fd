#include "runtime/formats/Masks.h"

#include "runtime/support/Console.h"

#include <algorithm>

namespace voltaic::rt {

std::set<std::string> maskedNames(const Weights &weights) {
  std::set<std::string_view> names;
  for (const Tensor &tensor : weights)
    names.insert(tensor.name);
  std::set<std::string> masked;
  for (const Tensor &tensor : weights)
    if (names.contains(schema::maskName(tensor.name)))
      masked.insert(tensor.name);
  return masked;
}

bool namesMask(std::string_view name, const schema::ManifestT &model) {
  if (!name.ends_with(schema::kMaskSuffix))
    return false;
  name.remove_suffix(schema::kMaskSuffix.size());
  return std::ranges::any_of(model.state, [&](const auto &place) {
    return place->kind == schema::StateKind::Weight && place->name == name;
  });
}

void checkMasks(const Weights &weights, std::string_view origin) {
  for (const std::string &name : maskedNames(weights)) {
    const Tensor &weight = *std::ranges::find(weights, name, &Tensor::name);
    const Tensor &mask = *std::ranges::find(weights, schema::maskName(name), &Tensor::name);
    if (mask.type != schema::DType::Bool || mask.shape != weight.shape)
      fail("{} in {} is {}, but a mask must be Bool{}, like its weight", excerpt(mask.name), origin,
           typeAndShape(mask), showShape(weight.shape));
    for (size_t index = 0; index < mask.size(); ++index)
      if (const float value = weight.as<float>()[index];
          mask.as<int32_t>()[index] == 0 && value != 0)
        fail("element {} of {} in {} is {}, but its mask has pruned it; multiply the weight by "
             "{}, or remove that mask",
             index, excerpt(name), origin, value, excerpt(mask.name));
  }
}

} // namespace voltaic::rt
