// Writes a run's metrics for TensorBoard.
#pragma once

#include "runtime/support/File.h"
#include "runtime/train/MetricsLog.h"

namespace voltaic::rt {

/// The file's bytes follow from the log alone, with no timestamps. So a resumed run rewrites
/// exactly what it cut off, and a TensorBoard that is reading along never notices.
class EventFile {
public:
  /// Makes the file hold exactly `log`, whatever it held before.
  EventFile(const std::filesystem::path &path, const std::vector<LogLine> &log);

  void append(const LogLine &line);

private:
  File file;
};

} // namespace voltaic::rt
