// Downloads a named dataset into the cache.
#pragma once

#include "runtime/data/Catalog.h"

namespace voltaic::rt {

/// Whether $VOLTAIC_OFFLINE forbids downloads.
bool isOffline();

/// Downloads the files that `folder` lacks, from $VOLTAIC_MIRROR if that is set. A file appears
/// under its name only once it is checked. Of several processes, one downloads and the others wait.
/// Throws if $VOLTAIC_OFFLINE forbids it.
void fetch(const NamedSet &set, const std::filesystem::path &folder);

} // namespace voltaic::rt
