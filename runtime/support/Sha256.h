// SHA-256, through OpenSSL.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

struct evp_md_ctx_st;

namespace voltaic::rt {

class Sha256 {
public:
  Sha256();

  void add(const void *data, size_t bytes);
  /// Adds the length as eight bytes and then the items, so that boundaries count.
  template <typename Items>
  void addCounted(const Items &items) {
    const uint64_t count = items.size();
    add(&count, sizeof count);
    add(items.data(), count * sizeof(items[0]));
  }

  std::string finishAsHex();

private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st *)> context;
};

} // namespace voltaic::rt
