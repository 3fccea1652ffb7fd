#include "runtime/formats/Listing.h"
#include "test/fuzz/WeightChecks.h"
#include "test/runtime/formats/GgufSamples.h"

namespace voltaic::fuzz {

std::vector<std::string> seeds() {
  using namespace rt::gguf;
  using rt::bytesOf;
  return {sample(),
          file({entry("general.alignment", kU32Value, bytesOf<uint32_t>({8})),
                entry("nested", kArrayValue, arrayOf(kArrayValue, 1) + arrayOf(kU32Value, 0))},
               {tensor("a", {1, 2}, kF32, 0), tensor("b", {1}, kF64, 8),
                tensor("c", {4}, kBf16, 16), tensor("d", {0, 4}, kF32, 24)},
               std::string(24, '\x3F'), 8)};
}

bool accepts(std::string_view bytes) {
  const MemoryFile file(bytes);
  const auto weights =
      file.tryTo([](const auto &path) { return rt::readListed(rt::listWeights(path)); });
  if (!weights)
    return false;
  size_t numbers = 0;
  for (const rt::Tensor &tensor : *weights)
    numbers += tensor.size();
  require(numbers <= bytes.size(), "each number has a byte of its own");
  return acceptsWeights(file, *weights);
}

} // namespace voltaic::fuzz
