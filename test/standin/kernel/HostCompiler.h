// Compiles CUDA C++ for the host, under the sanitizers, and loads it.
#pragma once

#include <string>

namespace voltaic::standin {

/// On an AMD EPYC, `Quickly` takes 80 ms for a tiled matrix product, which then does 50 million
/// FMAs a second. `ForSpeed` takes five times as long, and the product is five times as fast.
enum class Compile { Quickly, ForSpeed };

/// Gives a handle for `dlsym`. It is never closed, because the sanitizer would go on reading its
/// tables. The source and the library stay in the build folder, named by a hash of all that went
/// into them, for later runs and for the reader of a report.
void *compileAndLoad(const std::string &source, Compile effort);

} // namespace voltaic::standin
