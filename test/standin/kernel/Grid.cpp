#include "test/standin/kernel/Grid.h"

#include "test/standin/Failure.h"
#include "test/standin/Garbage.h"
#include "test/standin/GuardedMemory.h"
#include "test/standin/kernel/Block.h"

#include <sanitizer/asan_interface.h>

#include <cfenv>

/// A module knows it as `shared_memory`.
extern "C" [[gnu::visibility("default")]] std::byte *standinSharedMemory;
std::byte *standinSharedMemory = nullptr;

namespace voltaic::standin {
namespace {

void setArithmetic(Arithmetic arithmetic) {
  std::fesetenv(FE_DFL_ENV);
  if (arithmetic == Arithmetic::RoundsTowardZero)
    std::fesetround(FE_TOWARDZERO);
  if (arithmetic != Arithmetic::FlushesSubnormals)
    return;
  // These bits flush subnormal operands and results.
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
  __builtin_arm_wsr64("fpcr", __builtin_arm_rsr64("fpcr") | 1 << 24);
#endif
}

/// Prepares the process for a launch, for as long as it lives.
class RunningLaunch {
public:
  RunningLaunch(const Kernel &kernel, const Grid &grid, const Order &order)
      : kernel(kernel), grid(grid), order(order) {
    static const GuardedMemory &shared = *new GuardedMemory(kLargestSharedBytes, 16);
    standinSharedMemory = shared.bytes().data();
    __asan_poison_memory_region(standinSharedMemory, kLargestSharedBytes);
    __asan_unpoison_memory_region(standinSharedMemory, grid.sharedBytes);
    standinCoordinates = {.thread{}, .block{}, .blockSize{grid.threads}, .gridSize{grid.blocks}};

    // How the host rounds, and whether it flushes denormals, means nothing to a GPU.
    std::fegetenv(&hostArithmetic);
    setArithmetic(grid.arithmetic);

    current = this;
    __sanitizer_set_death_callback([] {
      fmt::print(stderr, "stand-in: in {}, with {} bytes of shared memory at {}\n",
                 current->place(), current->grid.sharedBytes,
                 static_cast<void *>(standinSharedMemory));
    });
  }

  ~RunningLaunch() {
    __sanitizer_set_death_callback(nullptr);
    std::fesetenv(&hostArithmetic);
  }

  std::string place() const {
    return fmt::format("kernel `{}`, block {}, thread {} (order {})", kernel.name(),
                       standinCoordinates.block.x, standinCoordinates.thread.x, order.name());
  }

private:
  static inline const RunningLaunch *current = nullptr;

  const Kernel &kernel;
  const Grid &grid;
  const Order &order;
  std::fenv_t hostArithmetic;
};

} // namespace

void runGrid(Kernel &kernel, const Grid &grid, void *const *arguments) {
  Order order(kernel.nextTurn());
  std::vector<unsigned> blocks(grid.blocks);
  order.arrange(blocks);

  const RunningLaunch launch(kernel, grid, order);
  for (const unsigned block : blocks) {
    const auto start = std::chrono::steady_clock::now();
    standinCoordinates.block.x = block;
    fillWithGarbage({standinSharedMemory, grid.sharedBytes});
    try {
      runBlock(kernel, arguments, order);
    } catch (const Failure &failure) {
      fail(failure.code, "{}: {}", launch.place(), failure.mistake);
    }
    kernel.noteTimeSpent(std::chrono::steady_clock::now() - start);
  }
}

} // namespace voltaic::standin
