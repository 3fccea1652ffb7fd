// The bytes of GGUF files, for the tests and the fuzzer.
#pragma once

#include "test/runtime/Samples.h"

namespace voltaic::rt::gguf {

constexpr uint32_t kF32 = 0, kF16 = 1, kQ4 = 2, kQ8 = 8, kI64 = 27, kF64 = 28, kBf16 = 30;
constexpr uint32_t kU32Value = 4, kF32Value = 6, kTextValue = 8, kArrayValue = 9;

inline std::string text(const std::string &content) {
  return bytesOf<uint64_t>({content.size()}) + content;
}

inline std::string entry(const std::string &key, uint32_t type, const std::string &value) {
  return text(key) + bytesOf<uint32_t>({type}) + value;
}

inline std::string arrayOf(uint32_t type, uint64_t count) {
  return bytesOf<uint32_t>({type}) + bytesOf<uint64_t>({count});
}

/// `sizes` has the innermost axis first.
inline std::string tensor(const std::string &name, const std::vector<uint64_t> &sizes,
                          uint32_t type, uint64_t offset) {
  return text(name) + bytesOf<uint32_t>({static_cast<uint32_t>(sizes.size())}) + bytesOf(sizes) +
         bytesOf<uint32_t>({type}) + bytesOf<uint64_t>({offset});
}

inline std::string padded(std::string bytes, size_t alignment = 32) {
  return bytes.append((alignment - bytes.size() % alignment) % alignment, '\0');
}

inline std::string file(const std::vector<std::string> &entries,
                        const std::vector<std::string> &tensors, const std::string &values,
                        size_t alignment = 32) {
  std::string bytes =
      "GGUF" + bytesOf<uint32_t>({3}) + bytesOf<uint64_t>({tensors.size(), entries.size()});
  for (const auto *parts : {&entries, &tensors})
    for (const std::string &part : *parts)
      bytes += part;
  return padded(bytes, alignment) + values;
}

/// Metadata of several kinds, `half` = [[1, -2, 0.5]], `wide` = 7 and `steps` = 0.5 * [-128, 0...].
inline std::string sample() {
  return file({entry("general.architecture", kTextValue, text("llama")),
               entry("tokens", kArrayValue, arrayOf(kTextValue, 2) + text("a") + text("bc")),
               entry("eps", kF32Value, bytesOf<float>({0.25F}))},
              {tensor("half", {3, 1}, kF16, 0), tensor("wide", {}, kI64, 32),
               tensor("steps", {32}, kQ8, 64)},
              padded(bytesOf<uint16_t>({0x3C00, 0xC000, 0x3800})) + padded(bytesOf<int64_t>({7})) +
                  bytesOf<uint16_t>({0x3800}) + padded("\x80"));
}

} // namespace voltaic::rt::gguf
