// Keeps compiled code in the user's cache folder, under a hash of all that went into it.
#pragma once

#include "compiler/pipeline/CodeCache.h"

#include <llvm/ADT/STLFunctionalExtras.h>

namespace voltaic::driver {

/// Each build of the compiler has entries of its own. Any number of processes may share the folder,
/// a damaged entry counts as missing, and a failure to write costs only one warning.
pipeline::CodeCache &userCache();

/// Returns what `make` gave this build of the compiler for `key`, and calls it if the cache has no
/// whole copy. The key must name all that the content depends on.
std::string cached(const std::string &key, llvm::function_ref<std::string()> make);

} // namespace voltaic::driver
