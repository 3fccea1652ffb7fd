#include "test/standin/driver/Defect.h"

#include "test/standin/Failure.h"
#include "test/standin/Settings.h"

#include <cstring>
#include <vector>

namespace voltaic::standin {
namespace {

/// Flips a bit of the last word that the launch changes, apart from a NaN, whose bits mean nothing.
void runWithWrongBit(Kernel &kernel, const Grid &grid, void *const *arguments, const Memory &memory,
                     uint32_t bit) {
  const std::vector<std::span<std::byte>> blocks = memory.deviceBlocks();
  std::vector<std::vector<std::byte>> before;
  for (const std::span<std::byte> block : blocks)
    std::memcpy(before.emplace_back(block.size()).data(), block.data(), block.size());
  runGrid(kernel, grid, arguments);
  for (size_t block = 0; block < blocks.size(); ++block) {
    auto *now = reinterpret_cast<uint32_t *>(blocks[block].data());
    const auto *then = reinterpret_cast<const uint32_t *>(before[block].data());
    for (size_t word = blocks[block].size() / sizeof(uint32_t); word-- > 0;)
      if (now[word] != then[word] && (now[word] & 0x7fffffff) <= 0x7f800000) {
        now[word] ^= bit;
        return;
      }
  }
}

} // namespace

void runWithDefect(Kernel &kernel, Grid grid, void *const *arguments, const Memory &memory) {
  const std::string_view defect =
      kernel.name().starts_with(textSetting("DEFECT_IN")) ? textSetting("DEFECT") : "";
  if (defect == "low-bit" || defect == "high-bit")
    return runWithWrongBit(kernel, grid, arguments, memory, defect == "low-bit" ? 1 : 1 << 30);
  if (defect == "crash")
    throw Failure{kIllegalAddress};
  if (defect == "idle")
    return;
  if (defect == "flush")
    grid.arithmetic = Arithmetic::FlushesSubnormals;
  else if (defect == "truncate")
    grid.arithmetic = Arithmetic::RoundsTowardZero;
  else if (!defect.empty())
    rejectSetting("DEFECT", "low-bit, high-bit, crash, idle, flush or truncate");
  runGrid(kernel, grid, arguments);
}

} // namespace voltaic::standin
