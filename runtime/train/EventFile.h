// A run's metrics, for TensorBoard.
#pragma once

#include "runtime/support/File.h"
#include "runtime/train/MetricsLog.h"

namespace voltaic::rt {

/// Its bytes follow from the log alone, with no clock in them. So a resumed run writes again just
/// what it has cut off, and a TensorBoard that is reading along never notices.
class EventFile {
public:
  /// Makes the file hold exactly `log`, whatever it held before.
  EventFile(const std::filesystem::path &path, const std::vector<LogLine> &log);

  void append(const LogLine &line);

private:
  File file;
};

} // namespace voltaic::rt
