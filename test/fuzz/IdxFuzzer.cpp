#include "test/fuzz/ArrayChecks.h"
#include "test/fuzz/Target.h"

namespace voltaic::fuzz {
namespace {

std::string idx(char type, size_t elementBytes, const std::vector<char> &shape) {
  std::string header{0, 0, type, static_cast<char>(shape.size())};
  size_t bytes = elementBytes;
  for (const char extent : shape) {
    header += {0, 0, 0, extent};
    bytes *= extent;
  }
  return header + std::string(bytes, '\x21');
}

} // namespace

std::vector<std::string> seeds() {
  return {idx(0x08, 1, {2, 3, 3}),   idx(0x09, 1, {5}),          idx(0x0B, 2, {2, 2}),
          idx(0x0C, 4, {3}),         idx(0x0D, 4, {1, 2, 1, 2}), idx(0x0E, 8, {2}),
          gzip(idx(0x08, 1, {4, 9}))};
}

bool accepts(std::string_view bytes) {
  // An NPY file starts so, and has a fuzzer of its own.
  return !bytes.starts_with('\x93') && acceptsArray(bytes);
}

} // namespace voltaic::fuzz
