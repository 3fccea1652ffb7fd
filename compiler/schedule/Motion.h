// How the elements that one vector's lanes read lie in a tensor.
#pragma once

#include "compiler/ir/PlanOps.h"

namespace voltaic::schedule {

struct Motion {
  enum Kind {
    /// All lanes read one element.
    Still,
    /// Neighbours along `axis`, from a multiple of the lane count on, and so within one panel.
    Aligned,
    /// Neighbours along the last axis, from anywhere: only a dense tensor keeps them together.
    Unaligned,
    /// Each lane has to be fetched alone.
    Scattered,
  };
  Kind kind = Still;
  int64_t axis = -1;
};

/// For vectors of `lanes` along `loop`.
Motion motionOf(const vt::Access &access, int64_t loop, int64_t lanes);

} // namespace voltaic::schedule
