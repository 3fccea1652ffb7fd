// The part of a C header that infers with embedded weights, and needs no runtime.
#pragma once

#include "schema/manifest_generated.h"

#include <string>

namespace voltaic::driver {

/// Follows `cHeader`'s text. Empty unless the library has embedded weights. `seed` makes the key
/// for a model that draws.
std::string predictHeader(const schema::ManifestT &manifest, int64_t seed);

} // namespace voltaic::driver
