#include "runtime/formats/Formats.h"
#include "test/fuzz/WeightChecks.h"
#include "test/runtime/Samples.h"

#include <algorithm>

namespace voltaic::fuzz {
namespace {

/// Few changes to the header would survive its stated length, so this corrects it. The header is
/// taken to end at the last brace.
std::string withTrueLength(std::string_view bytes) {
  const size_t end = std::min(bytes.find_first_not_of(' ', bytes.rfind('}') + 1), bytes.size());
  return end <= sizeof(uint64_t) ? std::string(bytes)
                                 : rt::bytesOf<uint64_t>({end - sizeof(uint64_t)})
                                       .append(bytes.substr(sizeof(uint64_t)));
}

bool acceptsFile(std::string_view bytes) {
  const MemoryFile file(bytes);
  const auto weights = file.tryTo(rt::readSafetensors);
  if (!weights)
    return false;
  const MemoryFile copy;
  rt::writeWeights(copy.path, *weights);
  require(std::ranges::is_permutation(rt::readSafetensors(copy.path), *weights),
          "the weights survive being saved");
  return acceptsWeights(file, *weights);
}

} // namespace

std::vector<std::string> seeds() {
  const MemoryFile tensors, preprocessing;
  rt::writeWeights(tensors.path, sampleWeights());
  rt::writeWeights(preprocessing.path, {}, samplePreprocessing());
  return {tensors.content(), preprocessing.content()};
}

bool accepts(std::string_view bytes) {
  return acceptsFile(bytes) || acceptsFile(withTrueLength(bytes));
}

} // namespace voltaic::fuzz
