// What the runtime needs of libvoltaic-onednn.so, which alone links to oneDNN.
#pragma once

#include "runtime/abi/voltaic_abi.h"
#include "schema/manifest_generated.h"

namespace voltaic::rt {

class OneDnn {
public:
  virtual ~OneDnn() = default;

  /// `call` must outlive this object. `sumLength` is how many of a product's terms, or of a weight
  /// gradient's images, are live.
  virtual void run(const schema::OneDnnCallT &call, void *const *operands, int64_t sumLength) = 0;

  /// Calls `work(context, worker)` once on each of oneDNN's threads. They spin between calls, so a
  /// second set of threads would have to fight them for the cores.
  virtual void runOnEachThread(void (*work)(void *context, int worker), void *context) = 0;
};

} // namespace voltaic::rt

/// The caller owns the result.
extern "C" voltaic::rt::OneDnn *voltaicOpenOneDnn(int threads);
