#include "runtime/support/Sha256.h"

#include "runtime/support/Error.h"

#include <fmt/format.h>
#include <openssl/evp.h>

#include <array>

namespace voltaic::rt {

Sha256::Sha256() : context(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (!context || EVP_DigestInit_ex(context.get(), EVP_sha256(), nullptr) != 1)
    fail("OpenSSL offers no SHA-256");
}

void Sha256::add(const void *data, size_t bytes) { EVP_DigestUpdate(context.get(), data, bytes); }

std::string Sha256::finishAsHex() {
  std::array<unsigned char, 32> digest{};
  EVP_DigestFinal_ex(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

} // namespace voltaic::rt
