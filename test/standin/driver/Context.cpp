#include "test/standin/driver/Context.h"

namespace voltaic::standin {

Function &Context::function(rt::cuda::FunctionHandle handle) {
  Function &found = functions[handle];
  if (found.module.expired())
    fail(kInvalidHandle, "the function's module was unloaded");
  return found;
}

void Context::waitFor(const Clock &clock) {
  if (queue.hasReached(clock))
    return;
  const Memory::DeviceAccess access(memory);
  try {
    queue.runUntil(clock);
  } catch (const Failure &failure) {
    stickyError = failure.code;
    queue = Queue();
    throw;
  }
}

void Context::requireUnused(const void *resource, std::string_view noun) const {
  if (queue.uses(resource))
    fail(kInvalidValue, "the {} is used by work that the host has not waited for", noun);
}

} // namespace voltaic::standin
