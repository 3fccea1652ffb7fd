#include "test/standin/kernel/AsyncCopies.h"

#include "test/standin/Garbage.h"

#include <cstring>

namespace voltaic::standin {

void AsyncCopies::start(std::span<std::byte> to) {
  std::memcpy(copies.emplace_back(Copy{to, {}, groups}).bytes.data(), to.data(), to.size());
  fillWithGarbage(to);
}

void AsyncCopies::wait(size_t pending) {
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group + pending < groups; ++copy)
    std::memcpy(copy->to.data(), copy->bytes.data(), copy->to.size());
  copies.erase(copies.begin(), copy);
}

} // namespace voltaic::standin
