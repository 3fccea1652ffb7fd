#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace voltaic::rt {

struct IdxArray {
  std::vector<int64_t> shape;
  std::vector<uint8_t> bytes;
};

/// Reads an IDX file of unsigned bytes, plain or gzip.
IdxArray readIdx(const std::filesystem::path &file);
/// Reads only its header.
std::vector<int64_t> readIdxShape(const std::filesystem::path &file);

} // namespace voltaic::rt
