// `--tune`: times each kernel's tactics inside real training steps, and keeps the fastest.
#pragma once

#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// `target` with the input's `--kernels` and, with `--tune`, the winners for this processor and
/// that many threads (0 for the default). They come from the cache if it has them.
pipeline::Options withKernels(pipeline::Options target, const LoweredProgram &lowered,
                              const KernelFlags &flags, int threads, bool quiet);

} // namespace voltaic::driver
