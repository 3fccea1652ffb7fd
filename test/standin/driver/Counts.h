// What the process has asked of the driver. VOLTAIC_STANDIN_COUNTS names the file that gets it at
// exit, as lines of `NAME COUNT`.
#pragma once

#include <cstdint>
#include <map>
#include <string_view>

namespace voltaic::standin {

struct Counts {
  /// By the function's name in NVIDIA's manual.
  std::map<std::string_view, int64_t> calls;
  int64_t synchronizations = 0;
  int64_t kernelsRun = 0;
  int64_t bytesToDevice = 0;
  int64_t bytesToHost = 0;
  int64_t pageableCopies = 0;
  int64_t peakDeviceBytes = 0;
  /// Includes those whose error code the program ignored.
  int64_t mistakes = 0;
};

Counts &counts();

} // namespace voltaic::standin
