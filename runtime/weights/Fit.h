// Whether the tensors of a file are those of a model.
#pragma once

#include "runtime/weights/Weights.h"

namespace voltaic::rt {

/// Whether PyTorch keeps this beside the weights although it follows from the architecture, as a
/// causal mask does.
bool isDerivedBuffer(const Tensor &tensor);

/// Throws, listing every missing, extra and misshapen name, unless the model's weights and state
/// are just `tensors`. Derived buffers may be extra, and a batch norm's count of steps missing.
/// The masks of pruned weights are left to `checkMasks`.
void requireFit(const Weights &tensors, const schema::ManifestT &model, std::string_view origin);

} // namespace voltaic::rt
