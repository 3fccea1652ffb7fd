// The rewrites of this folder as passes, with the sizes that the planner would otherwise choose.
#pragma once

namespace voltaic::tiling {

void registerPasses();

} // namespace voltaic::tiling
