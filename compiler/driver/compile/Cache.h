// Keeps compiled code in the user's cache folder, under a hash of all that went into it.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <llvm/ADT/StringRef.h>

namespace voltaic::driver {

/// Returns a 128-bit hash in hexadecimal.
std::string digest(llvm::StringRef bytes);

/// Returns what `make` gave this build of the compiler for `key`, and calls it if the cache has no
/// whole copy. The key must name all that the content depends on.
std::string cached(const std::string &key, llvm::function_ref<std::string()> make);

} // namespace voltaic::driver
