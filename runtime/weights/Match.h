// Checks that the tensors of a file are those of a model.
#pragma once

#include "runtime/formats/Listing.h"

namespace voltaic::rt {

/// Whether PyTorch keeps this beside the weights although it follows from the architecture, as a
/// causal mask does.
bool isDerivedBuffer(const Tensor &tensor);

/// Whether two tensors of `listing` have one shape and the same bits. It may read both.
bool areCopies(const Listing &listing, const std::string &first, const std::string &second);

/// PyTorch lists a head that is tied to the embeddings under both names. This removes the head from
/// `listing` if the model has none, and it is a copy of a tensor that the model does have.
void dropTiedHead(Listing &listing, const schema::ManifestT &model);

/// Throws, listing every missing, extra and misshapen name, unless the model's weights and state
/// are just `tensors`. Derived buffers may be extra, and a batch norm's count of steps missing.
/// The masks of pruned weights are left to `checkMasks`.
void requireMatch(const Weights &tensors, const schema::ManifestT &model, std::string_view origin);

} // namespace voltaic::rt
