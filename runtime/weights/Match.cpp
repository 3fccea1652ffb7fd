#include "runtime/weights/Match.h"

#include "runtime/formats/Masks.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

namespace voltaic::rt {
namespace {

bool endsInPath(const std::string &name, const std::string &path) {
  return name == path || name.ends_with("." + path);
}

/// Whether this is a batch norm's count of steps, which older PyTorch files lack.
bool isBatchCounter(const schema::StateTensorT &tensor) {
  return tensor.type == schema::DType::I32 && tensor.shape.empty() &&
         endsInPath(tensor.name, "num_batches_tracked");
}

} // namespace

bool isDerivedBuffer(const Tensor &tensor) {
  return (endsInPath(tensor.name, "attn.bias") && tensor.shape.size() == 4) ||
         endsInPath(tensor.name, "attn.masked_bias") ||
         endsInPath(tensor.name, "rotary_emb.inv_freq");
}

bool areCopies(const Listing &listing, const std::string &first, const std::string &second) {
  Listing pair{listing.files, {}, listing.isGguf};
  for (const ListedTensor &listed : listing.tensors)
    if (listed.tensor.name == first || listed.tensor.name == second)
      pair.tensors.push_back(listed);
  if (pair.tensors.size() != 2 || pair.tensors[0].tensor.shape != pair.tensors[1].tensor.shape)
    return false;
  const Weights both = readListed(pair);
  return both[0].type == both[1].type && both[0].bytes == both[1].bytes;
}

void dropTiedHead(Listing &listing, const schema::ManifestT &model) {
  const auto head = std::ranges::find_if(listing.tensors, [&](const ListedTensor &listed) {
    const std::string &name = listed.tensor.name;
    return (listing.isGguf ? name == "output.weight" : endsInPath(name, "lm_head.weight")) &&
           std::ranges::count(model.state, name, &schema::StateTensorT::name) == 0;
  });
  if (head != listing.tensors.end() && std::ranges::any_of(model.state, [&](const auto &place) {
        return areCopies(listing, head->tensor.name, place->name);
      }))
    listing.tensors.erase(head);
}

void requireMatch(const Weights &tensors, const schema::ManifestT &model, std::string_view origin) {
  // Names are shown almost whole, since published ones differ only near their ends.
  constexpr size_t kMaxNameLength = 300;
  std::map<std::string_view, const schema::StateTensorT *> unfilled;
  for (const auto &place : model.state)
    if (place->kind != schema::StateKind::OptimizerState && !namesMask(place->name, model))
      unfilled[place->name] = place.get();

  std::string missing, extra, misshapen;
  for (const Tensor &tensor : tensors) {
    if (namesMask(tensor.name, model))
      continue;
    const std::string name = excerpt(tensor.name, kMaxNameLength);
    const auto found = unfilled.extract(tensor.name);
    if (!found && !isDerivedBuffer(tensor))
      extra += fmt::format("\n  extra: {}, {}", name, typeAndShape(tensor));
    if (found && (found.mapped()->shape != tensor.shape || found.mapped()->type != tensor.type))
      misshapen += fmt::format("\n  misshapen: {} is {} there, but {} in the model", name,
                               typeAndShape(tensor), typeAndShape(*found.mapped()));
  }
  for (const auto &[name, place] : unfilled)
    if (!isBatchCounter(*place))
      missing += fmt::format("\n  missing: `{}`, {}", name, typeAndShape(*place));
  if (!missing.empty() || !extra.empty() || !misshapen.empty())
    fail("the weights in {} do not fit the model:{}{}{}", origin, missing, extra, misshapen);
}

} // namespace voltaic::rt
