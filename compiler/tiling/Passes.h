// The passes of tiling, which Passes.td describes.
#pragma once

#include "compiler/ir/PerGraphPass.h"

namespace voltaic::tiling {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/tiling/Passes.h.inc"

} // namespace voltaic::tiling
