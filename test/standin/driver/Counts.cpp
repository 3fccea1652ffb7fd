#include "test/standin/driver/Counts.h"

#include "runtime/backends/cuda/Driver.h"
#include "test/standin/Settings.h"

#include <fstream>

namespace voltaic::standin {
namespace {

/// This runs after the program's static destructors, which may still call the driver.
[[gnu::destructor]] void writeCounts() {
  const std::string path(textSetting("COUNTS"));
  if (path.empty())
    return;
  std::ofstream file(path);
  const auto write = [&](std::string_view name, int64_t count) {
    file << name << ' ' << count << '\n';
  };
  write("mistakes", counts().mistakes);
  write("synchronizations", counts().synchronizations);
  write("kernels_run", counts().kernelsRun);
  write("bytes_to_device", counts().bytesToDevice);
  write("bytes_to_host", counts().bytesToHost);
  write("pageable_copies", counts().pageableCopies);
  write("peak_device_bytes", counts().peakDeviceBytes);
#define VOLTAIC_WRITE(name, ...) write(#name, counts().calls[#name]);
  VOLTAIC_DRIVER_FUNCTIONS(VOLTAIC_WRITE)
#undef VOLTAIC_WRITE
  if (!file.flush())
    rejectSetting("COUNTS", "a file that can be written");
}

} // namespace

Counts &counts() {
  static Counts &instance = *new Counts;
  return instance;
}

} // namespace voltaic::standin
