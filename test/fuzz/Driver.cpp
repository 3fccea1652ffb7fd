// libFuzzer's entry points. `--seeds=FOLDER` first writes the target's seeds there.
#include "test/fuzz/Target.h"

#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <span>

namespace voltaic::fuzz {
namespace {

void writeSeeds(const std::filesystem::path &folder) {
  std::filesystem::create_directories(folder);
  int count = 0;
  for (const std::string &seed : seeds()) {
    // A target that refused its seeds would run for ever without reaching the parser's end.
    require(accepts(seed), "seed " + std::to_string(count) + " is accepted");
    std::ofstream file(folder / ("seed-" + std::to_string(count++)), std::ios::binary);
    require((file << seed).flush().good(), "the seed is written");
  }
  require(count > 0, "there are seeds");
}

} // namespace

void require(bool holds, std::string_view claim, std::source_location place) {
  if (holds)
    return;
  std::fprintf(stderr, "%s:%u: it is not true that %s\n", place.file_name(), place.line(),
               std::string(claim).c_str());
  std::abort();
}

} // namespace voltaic::fuzz

extern "C" int LLVMFuzzerInitialize(int *count, char ***arguments) {
  constexpr std::string_view kFlag = "--seeds=";
  for (const std::string_view argument : std::span(*arguments, *count))
    if (argument.starts_with(kFlag))
      voltaic::fuzz::writeSeeds(argument.substr(kFlag.size()));
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  voltaic::fuzz::accepts({reinterpret_cast<const char *>(bytes), size});
  return 0;
}
