// The rewrites of this folder as passes, with the sizes that the planner would otherwise choose.
#pragma once

namespace voltaic::split {

void registerPasses();

} // namespace voltaic::split
