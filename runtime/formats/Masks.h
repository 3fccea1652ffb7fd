// The masks of pruned weights, which travel beside them as further tensors. See
// docs/reference/weight-files.md.
#pragma once

#include "runtime/abi/Masks.h"
#include "runtime/formats/Tensor.h"

#include <set>

namespace voltaic::rt {

/// A safetensors file that has masks gives their version in its metadata.
inline constexpr const char *kMasksVersionKey = "voltaic_masks_version";
inline constexpr const char *kMasksVersion = "1";

/// The names of the weights whose masks are among `weights` too.
std::set<std::string> maskedNames(const Weights &weights);

/// Whether `name` is that of a mask for one of the model's weights.
bool namesMask(std::string_view name, const schema::ManifestT &model);

/// Throws unless each mask fits its weight, which must be zero wherever the mask is false.
void checkMasks(const Weights &weights, std::string_view origin);

} // namespace voltaic::rt
