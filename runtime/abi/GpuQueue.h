// What a GPU's memory budget has to know of the runtime's queue of batches.
#pragma once

#include <cstdint>

namespace voltaic::schema {

/// An entry with larger results, such as the logits of a whole batch, runs without the queue, which
/// would hold them three more times.
inline constexpr int64_t kMaxQueuedResultBytes = int64_t{256} << 20;

} // namespace voltaic::schema
