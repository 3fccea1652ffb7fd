// Compiles CUDA C++ for the host, under the sanitizers, and loads it.
#pragma once

#include <string>

namespace voltaic::standin {

/// Measured on an AMD EPYC with tiled matrix products: `Quickly` takes 30 ms a kernel and gives 40
/// million FMAs a second, and `ForSpeed` takes 110 ms and gives 300 to 600 million.
enum class Compile { Quickly, ForSpeed };

/// Gives a handle for `dlsym`. It is never closed, because the sanitizer would go on reading its
/// tables. The source and the library stay in the build folder, named by a hash of all that went
/// into them, for later runs and for the reader of a report.
void *compileAndLoad(const std::string &source, Compile effort);

} // namespace voltaic::standin
