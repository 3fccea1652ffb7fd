#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Executor.h"
#include "runtime/runs/Identity.h"
#include "runtime/step/Metrics.h"

#include <chrono>
#include <optional>

namespace voltaic::rt {

/// A run's manifest.json.
class RunManifest {
public:
  static constexpr int kVersion = 1;

  /// Reads what an earlier process left in `file`, if anything. Writes nothing.
  explicit RunManifest(std::filesystem::path file);
  ~RunManifest();

  /// Nothing if the file was absent or not a run's manifest.
  std::optional<Identity> earlierIdentity() const;
  int64_t earlierStep() const;
  /// Whether it is known to belong to a script at another place.
  bool isOfOtherScript(const std::string &sourceName) const;

  /// Whether it has this program's script, imports and overrides, but for the length, the intervals
  /// and the device.
  bool hasSourceOf(const schema::ProgramT &program) const;

  /// Throws if the earlier file is of a format that writing would downgrade.
  void requireKnownVersion() const;
  /// Warns of an earlier file that cannot be read, and keeps it under another name.
  void setAsideIfDamaged();

  void describe(const Executor &executor, const schema::ProgramT &program, const Identity &identity,
                const Data &data, int64_t totalSteps, int threads);
  void setMetrics(const std::vector<SplitMetrics> &splits);
  void setSkippedSteps(int64_t count);
  /// For how long checkpoints have held up this process's training.
  void setCheckpointTime(std::chrono::duration<double> time);

  /// `fingerprint` and `error` may be empty.
  void write(std::string_view status, int64_t step, std::string_view fingerprint = {},
             std::string_view error = {});

private:
  struct Content;
  std::unique_ptr<Content> content;
};

} // namespace voltaic::rt
